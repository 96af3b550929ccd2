import { NotebookActions, type INotebookTracker } from '@jupyterlab/notebook';
import type { Projects } from '../project';

const MAGIC = /^[^#\n]*%nbflow\b/m;
const RECEIVE_PATH = "__import__('os').environ['NBFLOW_NOTEBOOK'] = __import__('builtins').input()";

/**
 * A kernel can't see unsaved cells, or know that its notebook was renamed. So ahead of a cell with
 * `%nbflow`, it is sent a request for input, which is answered with the path once that is saved.
 */
export function saveBeforeMagics(notebooks: INotebookTracker, projects: Projects): void {
  NotebookActions.executionScheduled.connect((_, { notebook, cell }) => {
    const panel = notebooks.find(each => each.content === notebook);
    const kernel = panel?.sessionContext.session?.kernel;
    if (!panel || !kernel || !MAGIC.test(cell.model.sharedModel.getSource())) return;
    if (panel.model?.defaultKernelLanguage && panel.model.defaultKernelLanguage !== 'python')
      return;
    const request = kernel.requestExecute({
      code: RECEIVE_PATH,
      silent: true,
      store_history: false,
      allow_stdin: true,
      stop_on_error: false
    });
    request.onStdin = async message => {
      let value = '';
      try {
        value = (await projects.of(panel.context.path)).absolute(panel.context.path);
        await panel.context.save();
      } catch {
        // Lab has said why it couldn't save, and the magic says how old the file is.
      }
      request.sendInputReply(
        { status: 'ok', value },
        message.header as Parameters<typeof request.sendInputReply>[1]
      );
    };
  });
}
