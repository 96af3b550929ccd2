import { PathExt, URLExt } from '@jupyterlab/coreutils';
import { ServerConnection } from '@jupyterlab/services';
import { answerOf, httpTransport } from '../api/http';
import type { Transport } from '../api/transport';

interface Location {
  root: string;
  server_root: string;
}

/** A project, and the way between its paths and Lab's. */
export class Project {
  readonly transport: Transport;

  /** `folder` is any of Lab's folders that belongs to it. */
  constructor(
    settings: ServerConnection.ISettings,
    readonly folder: string,
    private readonly location: Location
  ) {
    const query = { folder };
    const { baseUrl, wsUrl, token, appendToken } = settings;
    this.transport = httpTransport({
      post: (method, body) =>
        ServerConnection.makeRequest(
          url(baseUrl, `api/${method}`, query),
          { method: 'POST', body },
          settings
        ),
      connect: () =>
        new settings.WebSocket(
          url(wsUrl, 'changes', appendToken && token ? { ...query, token } : query)
        )
    });
  }

  static locate(settings: ServerConnection.ISettings, folder: string): Promise<Location> {
    return answerOf(
      ServerConnection.makeRequest(url(settings.baseUrl, 'project', { folder }), {}, settings)
    );
  }

  get root(): string {
    return this.location.root;
  }

  absolute(labPath: string): string {
    return `/${PathExt.join(this.location.server_root, labPath)}`;
  }

  /** `file` is absolute, or relative to the project. */
  labPath(file: string): string {
    if (!this.isInLab(file))
      throw new Error(`${file} is outside the folder that JupyterLab was started in.`);
    return this.fromServer(file);
  }

  isInLab(file: string): boolean {
    return !this.fromServer(file).startsWith('../');
  }

  private fromServer(file: string): string {
    return PathExt.relative(
      this.location.server_root,
      file.startsWith('/') ? file : `${this.root}/${file}`
    );
  }
}

function url(base: string, route: string, query: Record<string, string>): string {
  return `${URLExt.join(base, 'nbflow', route)}?${new URLSearchParams(query)}`;
}

/** One Lab can show several projects, as it does when it starts in a home folder. */
export class Projects {
  private readonly known = new Map<string, Project>();

  constructor(
    private readonly settings: ServerConnection.ISettings,
    private readonly onNew: (project: Project) => void
  ) {}

  async around(folder: string): Promise<Project> {
    const location = await Project.locate(this.settings, folder);
    if (!this.known.has(location.root)) {
      // A folder below the root may be renamed, or become a project itself.
      const fromServer = PathExt.relative(location.server_root, location.root);
      const project = new Project(
        this.settings,
        fromServer.startsWith('..') ? '' : fromServer,
        location
      );
      this.known.set(location.root, project);
      this.onNew(project);
    }
    return this.known.get(location.root)!;
  }

  of(file: string): Promise<Project> {
    return this.around(PathExt.dirname(file));
  }
}
