import type { ICellModel } from '@jupyterlab/cells';
import type { NotebookPanel } from '@jupyterlab/notebook';
import { Signal } from '@lumino/signaling';
import { messageOf, watch } from '../../api/transport';
import type { Graph, LoadError } from '../../api/types';
import type { Project, Projects } from '../project';
import { readTask } from './tags';

const PAUSE_MS = 150;

/** An open notebook's tasks as the server reads them, saved or not, with their latest states. */
export class LiveOutline {
  readonly changed = new Signal<this, void>(this);
  error?: Omit<LoadError, 'file'>;
  project?: Project;
  /** The cells that the graph's positions refer to. */
  planned: ICellModel[] = [];
  latest: Graph | null = null;
  private plan: Graph | null = null;
  private edits = 0;
  private timer = 0;
  private lastSent = '';
  private stopWatching?: () => void;

  constructor(
    readonly panel: NotebookPanel,
    private readonly projects: Projects
  ) {
    const edited = () => {
      clearTimeout(this.timer);
      this.timer = window.setTimeout(() => this.refresh(), PAUSE_MS);
    };
    void panel.context.ready.then(() => {
      panel.model?.contentChanged.connect(edited, panel);
      return this.refresh();
    });
    panel.context.pathChanged.connect(() => {
      this.forget();
      edited();
    }, panel);
    panel.disposed.connect(() => this.forget());
  }

  get cells(): ICellModel[] {
    return [...(this.panel.model?.cells ?? [])];
  }

  /** Null if no cell is a task. */
  get graph(): Graph | null {
    const ran = new Map(this.latest?.nodes.map(node => [node.task_id, node]));
    const isCode = (index: number) => this.planned[index]?.type === 'code';
    const nodes = this.plan?.nodes.map(node => ({
      ...node,
      // The text below a task's last code introduces the next task.
      cells: node.cells.slice(0, node.cells.findLastIndex(isCode) + 1 || 1),
      state: ran.get(node.task_id)?.state ?? null,
      reason: ran.get(node.task_id)?.reason ?? ''
    }));
    return nodes ? { ...this.plan!, nodes } : null;
  }

  async refresh(): Promise<void> {
    const { cells, panel } = this;
    if (panel.isDisposed) return;
    const content = {
      metadata: {
        kernelspec: panel.model!.getMetadata('kernelspec'),
        nbflow: panel.model!.getMetadata('nbflow')
      },
      cells: cells.map(cell => ({
        id: cell.id,
        cell_type: cell.type,
        source: cell.sharedModel.getSource(),
        metadata: { tags: cell.getMetadata('tags'), nbflow: cell.getMetadata('nbflow') }
      }))
    };
    const text = JSON.stringify(content);
    if (text === this.lastSent && cells.every((cell, index) => cell === this.planned[index]))
      return;
    const edit = ++this.edits;
    try {
      const outline = cells.some(readTask) ? await this.ask(content) : { graph: null, errors: [] };
      if (edit !== this.edits) return;
      [this.error, this.lastSent] = [outline.errors[0], text];
      // Beside an error, the last good graph is more use than none.
      if (!this.error) [this.plan, this.planned] = [outline.graph, cells];
    } catch (error) {
      [this.error, this.lastSent] = [{ message: messageOf(error) }, ''];
    }
    this.changed.emit();
  }

  private async ask(content: unknown) {
    const { path } = this.panel.context;
    const project = (this.project ??= await this.projects.of(path));
    const { transport } = project;
    const notebook = project.absolute(path);
    if (!this.panel.isDisposed) {
      this.stopWatching ??= watch(transport, 'notebooks.latest', async () => {
        this.latest = await transport
          .call('notebooks.latest', { notebook })
          .catch(() => this.latest);
        this.changed.emit();
      });
    }
    return transport.call('notebooks.outline', { notebook, content });
  }

  private forget(): void {
    clearTimeout(this.timer);
    this.stopWatching?.();
    [this.stopWatching, this.project, this.lastSent] = [undefined, undefined, ''];
  }
}
