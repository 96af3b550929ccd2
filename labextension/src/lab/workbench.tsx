/** Joins the views to Lab: where each one opens, and what it may ask of Lab. */
import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification, showErrorMessage, type WidgetTracker } from '@jupyterlab/apputils';
import type { IEditorLanguageRegistry } from '@jupyterlab/codemirror';
import { PathExt } from '@jupyterlab/coreutils';
import type { IDocumentManager } from '@jupyterlab/docmanager';
import type { IDefaultFileBrowser } from '@jupyterlab/filebrowser';
import type { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';
import type { ComponentChild } from 'preact';
import { messageOf } from '../api/transport';
import type { Schedule } from '../api/types';
import { Admin } from '../views/admin/Admin';
import { DagView } from '../views/dag/DagView';
import { moment } from '../views/format';
import type { Host, Place } from '../views/host';
import { DagList } from '../views/list/DagList';
import { mount, unmount } from '../views/mount';
import { Empty, Problem } from '../views/parts/Notices';
import { ScheduleDialog } from '../views/schedule/ScheduleDialog';
import { notebookOf } from '../views/task/origin';
import { createNotebook, debugInNotebook, openAt, saveIfOpen } from './documents';
import { announceFailures } from './failures';
import { dagIcon } from './icons';
import { showBadges } from './notebook/badges';
import { makeTasksFromHeadings, TaskEditor, toggleParameters } from './notebook/editing';
import { saveBeforeMagics } from './notebook/magics';
import { LiveOutline } from './notebook/outline';
import { showSavedStills } from './notebook/stills';
import { TaskGraph } from './notebook/TaskGraph';
import { Pane } from './pane';
import { Projects, type Project } from './project';
import { showDialog, whileVisible } from './showing';

export interface Lab {
  app: JupyterFrontEnd;
  documents: IDocumentManager;
  notebooks: INotebookTracker;
  files: IDefaultFileBrowser | null;
  languages: IEditorLanguageRegistry | null;
  sidebar: Pane;
  taskGraph: Pane;
  pages: WidgetTracker<Pane>;
}

// The task graph and its editor call no server.
const NO_HOST = {} as Host;

export class Workbench {
  private readonly projects: Projects;
  private readonly outlines = new WeakMap<NotebookPanel, LiveOutline>();
  private readonly hosts = new WeakMap<Pane, { project: Project; host: Host }>();

  constructor(private readonly lab: Lab) {
    const { app, notebooks, sidebar, files } = lab;
    this.projects = new Projects(app.serviceManager.serverSettings, project =>
      announceFailures(project.transport, place => this.openDag(project, place))
    );
    saveBeforeMagics(notebooks, this.projects);
    notebooks.forEach(panel => void this.outlineOf(panel));
    notebooks.widgetAdded.connect((_, panel) => this.outlineOf(panel));
    notebooks.currentChanged.connect(() => this.fillTaskGraph());
    sidebar.shown.connect(() => this.fillSidebar());
    files?.model.pathChanged.connect(() => this.fillSidebar());
    app.serviceManager.contents.fileChanged.connect((_, { type, oldValue, newValue }) => {
      if (type === 'rename' && oldValue?.path && newValue?.path)
        void this.followRename(oldValue.path, newValue.path);
    });
    this.fillTaskGraph();
    void this.fillSidebar();
  }

  async run({ context }: NotebookPanel): Promise<void> {
    await saveIfOpen(this.lab.documents, context.path);
    const project = await this.projects.of(context.path);
    const { dag_id, run_id } = await project.transport.call('notebooks.run', {
      notebook: project.absolute(context.path)
    });
    this.openDag(project, { dag_id, run_id });
  }

  async schedule(path: string, dag_id?: string): Promise<void> {
    await saveIfOpen(this.lab.documents, path);
    const project = await this.projects.of(path);
    const args = { notebook: project.absolute(path) };
    const { call } = project.transport;
    const [outline, schedules] = await Promise.all([
      call('notebooks.outline', args),
      call('schedules.list', args)
    ]);
    const announce = async ({ dag_id, next_runs: [next] }: Schedule) => {
      const { paused } = (await call('dags.get', { dag_id })).summary;
      const when = next ? ` Next run: ${moment(next.run_after)}.` : '';
      Notification.success(
        paused ? `${dag_id} is saved, and stays paused.` : `${dag_id} is scheduled.${when}`,
        {
          autoClose: 6000,
          actions: [{ label: 'Show', callback: () => this.openDag(project, { dag_id }) }]
        }
      );
    };
    showDialog(this.hostOf(project), onClose => (
      <ScheduleDialog {...{ ...args, outline, schedules, dag_id, onClose }} onSaved={announce} />
    ));
  }

  editTask(panel: NotebookPanel, index: number): void {
    const outline = this.outlineOf(panel);
    const cell = outline.cells[index];
    if (cell)
      showDialog(NO_HOST, onClose => (
        <TaskEditor outline={outline} cell={cell} onClose={onClose} />
      ));
  }

  toggleParameters(panel: NotebookPanel): void {
    const cell = panel.content.activeCell?.model;
    if (cell) toggleParameters(this.outlineOf(panel), cell);
  }

  tasksFromHeadings(panel: NotebookPanel): void {
    makeTasksFromHeadings(this.outlineOf(panel));
  }

  showTaskGraph(): void {
    this.lab.app.shell.activateById(this.lab.taskGraph.id);
  }

  async createExample(folder = this.folder): Promise<void> {
    const project = await this.projects.around(folder);
    const notebook = await project.transport.call('notebooks.create_example', {});
    await openAt(this.lab.documents, project.labPath(notebook));
    this.showTaskGraph();
  }

  async reopen({ folder = this.folder, dag_id }: Pane['address']): Promise<void> {
    const project = await this.projects.around(folder);
    if (dag_id) this.openDag(project, { dag_id });
    else this.openPage(project, undefined, <Admin />);
  }

  private get folder(): string {
    return this.lab.files?.model.path ?? '';
  }

  private openDag(project: Project, place: Place): void {
    this.openPage(project, place.dag_id, <DagView place={place} />);
  }

  private openPage(project: Project, dag_id: string | undefined, view: ComponentChild): void {
    const { app, pages } = this.lab;
    const id = `nbflow-page-${encodeURIComponent(project.folder)}/${encodeURIComponent(dag_id ?? '')}`;
    let pane = pages.find(each => each.id === id);
    if (!pane) {
      pane = new Pane(id, {
        icon: dagIcon,
        label: dag_id ?? 'nbflow admin',
        caption: project.root,
        closable: true
      });
      pane.address = { folder: project.folder, dag_id };
      pane.disposed.connect(({ node }) => unmount(node));
      app.shell.add(pane, 'main');
      void pages.add(pane);
    }
    app.shell.activateById(id);
    this.fill(pane, project, view);
  }

  private fill(pane: Pane, project: Project, view: ComponentChild): void {
    if (this.hosts.get(pane)?.project !== project) {
      const host = this.hostOf(project);
      this.hosts.set(pane, {
        project,
        host: { ...host, transport: whileVisible(pane, host.transport) }
      });
    }
    mount(pane.node, this.hosts.get(pane)!.host, view);
  }

  /** The sidebar shows the project that the file browser is in. */
  private async fillSidebar(): Promise<void> {
    const { sidebar } = this.lab;
    try {
      const project = await this.projects.around(this.folder);
      if (sidebar.isVisible) this.fill(sidebar, project, <DagList key={project.root} />);
    } catch (error) {
      mount(
        sidebar.node,
        NO_HOST,
        <Problem
          text={`nbflow's server extension doesn't answer. ${messageOf(error)} If you have just installed nbflow, restart Jupyter.`}
        />
      );
    }
  }

  private fillTaskGraph(): void {
    const panel = this.lab.notebooks.currentWidget;
    const view = panel ? (
      <TaskGraph key={panel.id} outline={this.outlineOf(panel)} />
    ) : (
      <Empty title="No notebook is open">Open one to see its tasks.</Empty>
    );
    mount(this.lab.taskGraph.node, NO_HOST, view);
  }

  private outlineOf(panel: NotebookPanel): LiveOutline {
    if (!this.outlines.has(panel)) {
      const outline = new LiveOutline(panel, this.projects);
      this.outlines.set(panel, outline);
      void showSavedStills(panel);
      showBadges(outline, {
        edit: index => this.editTask(panel, index),
        open: task_id => this.openDag(outline.project!, { dag_id: outline.latest!.dag_id, task_id })
      });
    }
    return this.outlines.get(panel)!;
  }

  private async followRename(old: string, path: string): Promise<void> {
    try {
      const project = await this.projects.of(old);
      await project.transport.call('schedules.follow_rename', {
        old: project.absolute(old),
        new: project.absolute(path)
      });
    } catch (error) {
      Notification.warning(`A schedule may still name ${old}. ${messageOf(error)}`, {
        autoClose: 15_000
      });
    }
  }

  private hostOf(project: Project): Host {
    const { documents, languages } = this.lab;
    const reported = (work: () => Promise<unknown>) =>
      void (async () => work())().catch(error => showErrorMessage('nbflow', error));
    const call: Host['transport']['call'] = async (method, args) => {
      if (method === 'runs.resume' || method === 'runs.trigger' || method === 'tasks.clear') {
        // These run the file as it is now, so a fix that is only on the screen must reach it.
        const { dag_id } = args as { dag_id: string };
        const { summary, spec } = await project.transport.call('dags.get', { dag_id });
        const notebooks = Object.values(spec.options?.notebooks ?? {}).map(each => each.file);
        for (const file of [summary.source_file, ...notebooks])
          if (project.isInLab(file)) await saveIfOpen(documents, project.labPath(file));
      }
      return project.transport.call(method, args);
    };
    // A notebook in dags/ would become a DAG itself.
    const outsideDags = (folder: string) =>
      `${project.absolute(folder)}/`.startsWith(`${project.root}/dags/`) ? project.folder : folder;
    return {
      transport: { ...project.transport, call },
      role: 'admin',
      openDag: place => this.openDag(project, place),
      openAdmin: () => this.openPage(project, undefined, <Admin />),
      openFile: (file, at) => reported(() => openAt(documents, project.labPath(file), at)),
      openNotebookCopy: async (name, json) =>
        void (await createNotebook(documents, outsideDags(this.folder), name, JSON.parse(json))),
      editSchedule: dag =>
        reported(() => this.schedule(project.labPath(dag.source_file), dag.dag_id)),
      createExample: () => this.createExample(project.folder),
      highlight: (code, into) => {
        const coloured = document.createElement('code');
        void languages
          ?.highlight(code, languages.findByName('python'), coloured)
          .then(() => into.replaceChildren(coloured));
      },
      debug: (dag, task) => {
        const { file, kernel } = notebookOf(dag, task.task_id)!;
        const folder = project.isInLab(file)
          ? outsideDags(PathExt.dirname(project.labPath(file)))
          : project.folder;
        return debugInNotebook(documents, folder, task, kernel);
      }
    };
  }
}
