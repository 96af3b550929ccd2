import type { JupyterFrontEnd } from '@jupyterlab/application';
import { showErrorMessage } from '@jupyterlab/apputils';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import { dagIcon, taskIcon } from './icons';
import { holdsParameters } from './notebook/tags';
import type { Workbench } from './workbench';

export const Commands = {
  run: 'nbflow:run-notebook',
  schedule: 'nbflow:schedule-notebook',
  editTask: 'nbflow:edit-task',
  parameters: 'nbflow:toggle-parameters',
  fromHeadings: 'nbflow:tasks-from-headings',
  showTasks: 'nbflow:show-tasks',
  open: 'nbflow:open',
  example: 'nbflow:create-example'
};

type Registry = JupyterFrontEnd['commands'];
type Options = Omit<Parameters<Registry['addCommand']>[1], 'execute'>;
type Args = Record<string, unknown>;

export function addCommands(
  commands: Registry,
  notebooks: INotebookTracker,
  workbench: () => Promise<Workbench>
): void {
  const add = (id: string, options: Options, work: (loaded: Workbench, args: Args) => unknown) =>
    commands.addCommand(id, {
      ...options,
      execute: args =>
        workbench()
          .then(loaded => work(loaded, args))
          .catch(error => showErrorMessage('nbflow', error))
    });
  const forNotebook = (
    id: string,
    options: Options,
    work: (loaded: Workbench, panel: NotebookPanel) => unknown
  ) => {
    add(id, { ...options, isEnabled: () => !!notebooks.currentWidget }, loaded =>
      work(loaded, notebooks.currentWidget!)
    );
    notebooks.currentChanged.connect(() => commands.notifyCommandChanged(id));
  };

  forNotebook(
    Commands.run,
    { label: 'Run as DAG', caption: 'Save this notebook and run its tasks in the background' },
    (loaded, panel) => loaded.run(panel)
  );
  forNotebook(
    Commands.schedule,
    { label: 'Schedule Notebook…', caption: 'Run this notebook on a schedule' },
    (loaded, panel) => loaded.schedule(panel.context.path)
  );
  forNotebook(
    Commands.editTask,
    {
      label: args => (args.icon ? '' : 'Make Cell a Task…'),
      caption: 'Make this cell a task, or edit its task',
      icon: args => (args.icon ? taskIcon : undefined)
    },
    (loaded, panel) => loaded.editTask(panel, panel.content.activeCellIndex)
  );
  forNotebook(
    Commands.parameters,
    {
      label: 'Use Cell as Parameters',
      caption: "Let a run or a schedule override this cell's variables",
      isToggled: () => !!notebooks.activeCell && holdsParameters(notebooks.activeCell.model)
    },
    (loaded, panel) => loaded.toggleParameters(panel)
  );
  forNotebook(Commands.fromHeadings, { label: 'Make Tasks from Headings' }, (loaded, panel) =>
    loaded.tasksFromHeadings(panel)
  );
  forNotebook(
    Commands.showTasks,
    { label: 'Show Task Graph', caption: "Show the graph of this notebook's tasks" },
    loaded => loaded.showTaskGraph()
  );
  add(Commands.open, { label: 'Open Variables, Connections and Pools' }, (loaded, args) =>
    loaded.reopen(args)
  );
  add(
    Commands.example,
    {
      label: args => (args.isPalette ? 'Create the Example Project' : 'nbflow example'),
      caption: 'Create an example notebook to run and schedule',
      icon: args => (args.isPalette ? undefined : dagIcon)
    },
    (loaded, args) => loaded.createExample(args.cwd as string | undefined)
  );
}
