/** Registers what Lab must know at its start. All the rest loads once Lab is up. */
import {
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin
} from '@jupyterlab/application';
import { ICommandPalette, WidgetTracker } from '@jupyterlab/apputils';
import { IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import { IDocumentManager } from '@jupyterlab/docmanager';
import { IDefaultFileBrowser } from '@jupyterlab/filebrowser';
import { ILauncher } from '@jupyterlab/launcher';
import { INotebookTracker } from '@jupyterlab/notebook';
import { addCommands, Commands } from './commands';
import { dagIcon, taskIcon } from './icons';
import { Pane } from './pane';
import type { Workbench } from './workbench';

function activate(
  app: JupyterFrontEnd,
  documents: IDocumentManager,
  notebooks: INotebookTracker,
  files: IDefaultFileBrowser | null,
  languages: IEditorLanguageRegistry | null,
  restorer: ILayoutRestorer | null,
  palette: ICommandPalette | null,
  launcher: ILauncher | null
): void {
  const sidebar = new Pane('nbflow-sidebar', {
    icon: dagIcon,
    caption: 'nbflow: DAGs and schedules'
  });
  const taskGraph = new Pane('nbflow-tasks', {
    icon: taskIcon,
    caption: "nbflow: this notebook's tasks"
  });
  const pages = new WidgetTracker<Pane>({ namespace: 'nbflow' });
  app.shell.add(sidebar, 'left', { rank: 250 });
  app.shell.add(taskGraph, 'right', { rank: 250 });

  let loading: Promise<Workbench> | undefined;
  const lab = { app, documents, notebooks, files, languages, sidebar, taskGraph, pages };
  const workbench = () =>
    (loading ??= import('./workbench').then(({ Workbench }) => new Workbench(lab)));
  addCommands(app.commands, notebooks, workbench);
  void app.restored.then(workbench);

  restorer?.add(sidebar, sidebar.id);
  restorer?.add(taskGraph, taskGraph.id);
  void restorer?.restore(pages, {
    command: Commands.open,
    args: page => page.address,
    name: page => page.id
  });
  for (const command of Object.values(Commands))
    palette?.addItem({ command, args: { isPalette: true }, category: 'nbflow' });
  launcher?.add({ command: Commands.example, category: 'Other', rank: 20 });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'nbflow-lab:plugin',
  description: 'Runs and schedules notebooks as DAGs.',
  autoStart: true,
  requires: [IDocumentManager, INotebookTracker],
  optional: [
    IDefaultFileBrowser,
    IEditorLanguageRegistry,
    ILayoutRestorer,
    ICommandPalette,
    ILauncher
  ],
  activate
};

export default plugin;
