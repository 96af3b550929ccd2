import { createContext } from 'preact';
import { useContext } from 'preact/hooks';
import type { TaskRef } from '../api/operations';
import type { Transport } from '../api/transport';
import type { DagDetail, DagSummary, Role } from '../api/types';

export type DagTab = 'graph' | 'grid' | 'gantt' | 'report' | 'code' | 'details';
export type TaskTab = 'logs' | 'xcom' | 'details';

/** Where a DAG's view opens. Without a run it follows the latest; without a task, the failed one. */
export interface Place {
  dag_id: string;
  run_id?: string;
  task_id?: string;
  map_index?: number;
  tab?: DagTab;
  task_tab?: TaskTab;
}

/** What the page around the views can do. They offer only what it provides. */
export interface Host {
  transport: Transport;
  role: Role;
  /** The views lie in a page that scrolls, so they leave it the wheel. */
  inline?: boolean;
  openDag(place: Place): void;
  openAdmin?(): void;
  openFile?(file: string, at?: { line?: number; cell?: number }): void;
  openNotebookCopy?(name: string, json: string): Promise<void>;
  editSchedule?(dag: DagSummary): void;
  debug?(dag: DagDetail, task: TaskRef): Promise<void>;
  createExample?(): Promise<void>;
  highlight?(python: string, into: HTMLElement): void;
}

export const HostContext = createContext<Host>(null!);

export function useHost(): Host {
  return useContext(HostContext);
}

const ROLES: Role[] = ['viewer', 'user', 'op', 'admin'];

/** Only hides controls; it is the server that refuses. */
export function useRole(least: Role): boolean {
  return ROLES.indexOf(useHost().role) >= ROLES.indexOf(least);
}
