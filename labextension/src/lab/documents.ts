/** What the views ask of Lab's documents. */
import { PathExt } from '@jupyterlab/coreutils';
import type { IDocumentManager } from '@jupyterlab/docmanager';
import type { FileEditor } from '@jupyterlab/fileeditor';
import { NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import type { TaskRef } from '../api/operations';

export async function openAt(
  documents: IDocumentManager,
  path: string,
  at: { line?: number; cell?: number } = {}
): Promise<void> {
  const widget = documents.openOrReveal(path);
  await widget?.context.ready;
  await widget?.revealed;
  if (widget instanceof NotebookPanel && at.cell) goToCell(widget, at.cell - 1);
  const editor = (widget?.content as Partial<FileEditor> | undefined)?.editor;
  if (editor && at.line) {
    const position = { line: Math.min(at.line, editor.lineCount) - 1, column: 0 };
    editor.setCursorPosition(position);
    editor.revealPosition(position);
    editor.focus();
  }
}

export function goToCell({ content }: NotebookPanel, index: number): void {
  content.deselectAll();
  content.activeCellIndex = index;
  void content.scrollToItem(content.activeCellIndex, 'center').catch(() => undefined);
}

/** Runs read the file, so what is on the screen must be in it first. */
export async function saveIfOpen(documents: IDocumentManager, path: string): Promise<void> {
  const context = documents.findWidget(path, null)?.context;
  if (context?.model.dirty) await context.save();
}

/** Never replaces a file: a name that is taken gets a number. */
export async function createNotebook(
  documents: IDocumentManager,
  folder: string,
  name: string,
  content: unknown
): Promise<NotebookPanel> {
  const { contents } = documents.services;
  const taken = new Set(
    (await contents.get(folder)).content.map((each: { name: string }) => each.name)
  );
  const stem = name.replace(/\.ipynb$/, '').replace(/[^\p{L}\p{N}_.-]/gu, '_');
  let free = `${stem}.ipynb`;
  for (let count = 2; taken.has(free); count++) free = `${stem}-${count}.ipynb`;
  const path = PathExt.join(folder, free);
  await contents.save(path, { type: 'notebook', format: 'json', content });
  return documents.openOrReveal(path, 'Notebook') as NotebookPanel;
}

/** Opens a new notebook, whose kernel holds the variables that the task had when it failed. */
export async function debugInNotebook(
  documents: IDocumentManager,
  folder: string,
  task: TaskRef,
  kernel?: string
): Promise<void> {
  const quoted = (word: string) =>
    /^[\w.:+-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`).replace(/\s/g, ' ')}'`;
  const index = (task.map_index ?? -1) < 0 ? '' : ` --map-index ${task.map_index}`;
  const magic = `%nbflow debug ${quoted(task.dag_id)} --run ${quoted(task.run_id)} --task ${quoted(task.task_id)}${index}`;
  const cell = {
    cell_type: 'code',
    id: 'debug',
    source: `%load_ext nbflow\n${magic}`,
    metadata: {},
    outputs: [],
    execution_count: null
  };
  const specs = documents.services.kernelspecs.specs;
  const { name, display_name, language } =
    specs?.kernelspecs[kernel ?? ''] ?? specs!.kernelspecs[specs!.default]!;
  const content = {
    cells: [cell],
    metadata: { kernelspec: { name, display_name, language } },
    nbformat: 4,
    nbformat_minor: 5
  };
  const panel = await createNotebook(documents, folder, `debug-${task.dag_id}`, content);
  await panel.context.ready;
  await panel.sessionContext.ready;
  void NotebookActions.runAndAdvance(panel.content, panel.sessionContext);
}
