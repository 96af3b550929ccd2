/** The JSON of `nbflow/client/views.py`. The model's records leave out their defaults. */

export type Json = unknown;
export type Role = 'viewer' | 'user' | 'op' | 'admin';
export type RunState = 'queued' | 'running' | 'success' | 'failed';
export type TaskState =
  | RunState
  | 'none'
  | 'scheduled'
  | 'up_for_retry'
  | 'up_for_reschedule'
  | 'deferred'
  | 'skipped'
  | 'upstream_failed'
  | 'removed';

export interface RunDates {
  run_after: string;
  logical_date?: string;
}

export interface Run {
  id: number;
  dag_id: string;
  run_id: string;
  run_type: string;
  state: RunState;
  reason: string;
  run_after: string;
  logical_date: string | null;
  interval_start: string | null;
  interval_end: string | null;
  started_at: string | null;
  ended_at: string | null;
  conf: Record<string, Json>;
  version: string;
  revision: number;
}

export interface Task {
  task_id: string;
  map_index: number;
  state: TaskState;
  reason: string;
  try_number: number;
  pool: string;
  started_at: string | null;
  ended_at: string | null;
  wake_at: string | null;
  failure: { message: string; traceback?: string; cell?: number } | null;
  notes: string[];
  rendered: Record<string, Json>;
  checkpoint_seconds: number | null;
  map_label: string | null;
}

export interface Param {
  name: string;
  kind?: string;
  default?: Json;
  required?: boolean;
  description?: string;
  schema?: { enum?: Json[] };
}

export interface TaskSpec {
  task_id: string;
  operator?: string;
  trigger_rule?: string;
  retries?: number;
  timeout?: number;
  doc?: string;
  outlets?: string[];
  notebook?: string;
  cells?: number[];
}

export interface Group {
  group_id: string;
  label: string;
  parent?: string;
  doc?: string;
  mapped?: boolean;
}

export interface Alert {
  to: string;
  on?: string[];
}

export interface DagSpec {
  dag_id: string;
  tasks?: TaskSpec[];
  params?: Param[];
  preset_params?: Record<string, Json>;
  schedule?: { ticks?: Json; text?: string; timezone?: string; catchup?: boolean };
  max_active_runs?: number;
  doc?: string;
  warnings?: string[];
  alerts?: Alert[];
  keep_days?: number;
  options?: { kernel?: string; notebooks?: Record<string, { file: string; kernel: string }> };
}

export interface DagSummary {
  dag_id: string;
  file: string;
  source_file: string;
  kind: 'python' | 'notebook';
  dialect: 'nbflow' | 'airflow2' | 'airflow3';
  description: string;
  tags: string[];
  owners: string[];
  schedule: string;
  timezone: string;
  in_folder: boolean;
  paused: boolean;
  reason: string;
  next_run: RunDates | null;
  recent_runs: Run[];
}

export interface DagDetail {
  summary: DagSummary;
  spec: DagSpec;
  next_runs: RunDates[];
  missed: RunDates[];
  owed_runs: number;
}

export interface GraphNode {
  task_id: string;
  operator: string;
  group: string | null;
  mapped: boolean;
  cells: number[];
  state: TaskState | null;
  counts: Partial<Record<TaskState, number>>;
  reason: string;
}

export interface Edge {
  upstream: string;
  downstream: string;
  label: string;
}

export interface Graph {
  dag_id: string;
  run: Run | null;
  nodes: GraphNode[];
  edges: Edge[];
  groups: Group[];
}

export interface Grid {
  runs: Run[];
  rows: { task_id: string; group: string | null; mapped: boolean; states: (TaskState | null)[] }[];
  groups: Group[];
  has_earlier: boolean;
}

export interface Code {
  file: string;
  kind: 'python' | 'notebook';
  text: string;
  version: string;
}

export interface LogChunk {
  text: string;
  start: number;
  end: number;
  size: number;
  try_number: number;
  live: boolean;
}

export interface Table {
  columns: string[];
  rows: string[][];
  row_count: number;
}

export interface XCom {
  task_id: string;
  map_index: number;
  key: string;
  value: Json;
  preview: { type: string; text: string; table?: Table; png?: string } | null;
}

export interface LoadError {
  file: string;
  message: string;
  line?: number;
  cell?: number;
}

export interface Outline {
  graph: Graph | null;
  spec: DagSpec | null;
  errors: LoadError[];
}

export interface BackfillStep {
  dates: RunDates;
  action: 'create' | 'rerun' | 'keep';
  state: RunState | null;
}

export interface Schedule {
  dag_id: string;
  file: string;
  notebook: string;
  settings: Record<string, Json>;
  next_runs: RunDates[];
}

export interface Asset {
  asset: string;
  producers: [string, string][];
  consumers: string[];
  events: { at?: string; dag_id?: string; run_id?: string }[];
}

export interface Variable {
  key: string;
  value: string | null;
  description: string | null;
  secret: boolean;
}

export interface ConnectionFields {
  conn_id: string;
  conn_type: string;
  description: string | null;
  host: string | null;
  port: number | null;
  schema: string | null;
  login: string | null;
  extra: string | null;
}

export interface Connection extends ConnectionFields {
  has_password: boolean;
}

export interface Pool {
  name: string;
  slots: number;
  used: number;
  description: string;
}

export interface SchedulerStatus {
  project: string;
  running: boolean;
  running_runs: number;
  queued_runs: number;
}
