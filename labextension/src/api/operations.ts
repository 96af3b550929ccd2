/** The operations of `nbflow/server/operations.py`: each one's arguments, and its result. */
import type * as view from './types';

type Nothing = Record<string, never>;
type Texts = Record<string, string>;
export type DagRef = { dag_id: string };
export type RunRef = DagRef & { run_id: string };
export type TaskRef = RunRef & { task_id: string; map_index?: number };
type AnyRun = DagRef & { run_id?: string };
type Verdict = { state: 'success' | 'failed' };
type Clearing = { task_ids: string[]; map_index?: number; downstream: boolean; preview?: boolean };
type Backfill = { start: string; end: string; rerun: string; preview?: boolean };
type Executed = RunRef & { task_id?: string; map_index?: number };

export interface Operations {
  'dags.list': [{ search: string; size: number }, view.DagSummary[]];
  'dags.errors': [Nothing, view.LoadError[]];
  'dags.assets': [Nothing, view.Asset[]];
  'dags.get': [DagRef, view.DagDetail];
  'dags.graph': [AnyRun, view.Graph];
  'dags.grid': [DagRef & { limit: number; offset: number }, view.Grid];
  'dags.code': [AnyRun, view.Code];
  'dags.pause': [DagRef, unknown];
  'dags.unpause': [DagRef, unknown];
  'dags.delete': [DagRef, unknown];
  'runs.list': [DagRef & { limit: number }, view.Run[]];
  'runs.failures': [Nothing, view.Run[]];
  'runs.attempts': [RunRef, view.Task[]];
  'runs.log': [RunRef, view.LogChunk];
  'runs.notebook': [Executed, string];
  'runs.report': [Executed & { code: boolean }, string];
  'runs.trigger': [DagRef & { params?: Texts; conf?: view.Json; date?: string }, view.Run];
  'runs.backfill': [DagRef & Backfill, view.BackfillStep[]];
  'runs.cancel': [RunRef, unknown];
  'runs.cancel_queued': [DagRef, unknown];
  'runs.resume': [RunRef, unknown];
  'runs.mark': [RunRef & Verdict, unknown];
  'runs.delete': [RunRef, unknown];
  'tasks.get': [TaskRef, view.Task];
  'tasks.indexes': [TaskRef, [number, view.TaskState, string | null][]];
  'tasks.log': [TaskRef & { try_number?: number; position?: number; size?: number }, view.LogChunk];
  'tasks.search_log': [TaskRef & { try_number?: number; text: string }, [number, string][]];
  'tasks.xcoms': [TaskRef, view.XCom[]];
  'tasks.delete_xcom': [TaskRef & { key: string }, unknown];
  'tasks.clear': [RunRef & Clearing, view.Task[]];
  'tasks.mark': [TaskRef & Verdict, unknown];
  'notebooks.outline': [{ notebook: string; content?: view.Json }, view.Outline];
  'notebooks.latest': [{ notebook: string }, view.Graph | null];
  'notebooks.run': [{ notebook: string }, view.Run];
  'notebooks.create_example': [Nothing, string];
  'schedules.list': [{ notebook: string }, view.Schedule[]];
  'schedules.preview': [
    { schedule: string; timezone: string },
    { words: string; runs: view.RunDates[] }
  ];
  'schedules.save': [
    {
      notebook: string;
      dag_id?: string;
      schedule: string;
      timezone: string;
      unpause: boolean;
      params: Record<string, view.Json>;
      settings: Record<string, view.Json>;
    },
    view.Schedule
  ];
  'schedules.missing_connections': [
    { targets: string[] },
    { conn_id: string; conn_type: string }[]
  ];
  'schedules.remove': [DagRef, unknown];
  'schedules.follow_rename': [{ old: string; new: string }, unknown];
  'scheduler.status': [Nothing, view.SchedulerStatus];
  'scheduler.start': [Nothing, unknown];
  'scheduler.stop': [Nothing, unknown];
  'variables.list': [Nothing, view.Variable[]];
  'variables.set': [{ key: string; value: string | null; description: string }, unknown];
  'variables.delete': [{ key: string }, unknown];
  'connections.list': [Nothing, view.Connection[]];
  'connections.types': [Nothing, string[]];
  'connections.save': [
    { connection: view.ConnectionFields & { password: string | null } },
    unknown
  ];
  'connections.test': [{ conn_id: string }, [boolean, string]];
  'connections.delete': [{ conn_id: string }, unknown];
  'pools.list': [Nothing, view.Pool[]];
  'pools.set': [{ name: string; slots: number; description: string }, unknown];
  'pools.delete': [{ name: string }, unknown];
}

export type Method = keyof Operations;
export type Arguments<M extends Method> = Operations[M][0];
export type Result<M extends Method> = Operations[M][1];

/** What the server says has changed. `all` follows a gap in which changes may have been missed. */
export type Topic =
  'dags' | 'runs' | 'progress' | 'slots' | 'assets' | 'secrets' | 'processes' | 'logs' | 'all';

const TASKS: Topic[] = ['runs', 'progress'];

/** What may change each result. */
export const TOPICS: Partial<Record<Method, Topic[]>> = {
  'dags.list': ['dags', 'processes', 'runs'],
  'dags.errors': ['dags'],
  'dags.assets': ['dags', 'assets'],
  'dags.get': ['dags', 'runs', 'processes'],
  'dags.graph': ['dags', 'processes', ...TASKS],
  'dags.grid': ['dags', ...TASKS],
  'dags.code': ['dags', 'runs'],
  'notebooks.latest': ['dags', ...TASKS],
  'runs.list': TASKS,
  'runs.log': TASKS,
  'runs.failures': ['runs'],
  'runs.attempts': TASKS,
  'tasks.get': TASKS,
  'tasks.indexes': TASKS,
  'tasks.log': ['logs', ...TASKS],
  'tasks.xcoms': TASKS,
  'scheduler.status': ['processes', ...TASKS],
  'schedules.missing_connections': ['secrets'],
  'variables.list': ['secrets'],
  'connections.list': ['secrets'],
  'pools.list': ['slots', ...TASKS]
};
