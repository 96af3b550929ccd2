import { CodeCell } from '@jupyterlab/cells';
import type { NotebookPanel } from '@jupyterlab/notebook';

const WIDGET = 'application/vnd.jupyter.widget-view+json';

/**
 * Lab shows only an error for a widget whose kernel has gone. So each of ours in a notebook that
 * is opened gets its saved picture beside it, and the style sheet shows whichever is of use.
 */
export async function showSavedStills({ context, content }: NotebookPanel): Promise<void> {
  await context.ready;
  for (const cell of content.widgets) {
    if (!(cell instanceof CodeCell)) continue;
    cell.outputArea.widgets.forEach((item, index) => {
      const output = cell.model.outputs.get(index);
      const { [WIDGET]: widget, ...others } = output?.data ?? {};
      if (!output?.trusted || !(widget as { nbflow?: boolean } | undefined)?.nbflow) return;
      const still = content.rendermime.createRenderer(
        content.rendermime.preferredMimeType(others, 'any')!
      );
      still.addClass('jp-OutputArea-output');
      still.addClass('nbf-still');
      item.node.append(still.node);
      void still.renderModel(output);
    });
  }
}
