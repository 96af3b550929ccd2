import type { DagDetail, Task, TaskSpec } from '../../api/types';

export interface Origin {
  file: string;
  cell?: number;
  line?: number;
}

const FRAME = /^ *File "(.+\.py)", line (\d+)/gm;
const INSTALLED = /\/lib\/python3|\/(site|dist)-packages\//;

/** The notebook that a task's cells are in, and its kernel. Other tasks have none. */
export function notebookOf({ summary, spec }: DagDetail, task_id: string) {
  if (summary.kind === 'notebook')
    return { file: summary.source_file, kernel: spec.options?.kernel };
  const name = spec.tasks?.find(each => each.task_id === task_id)?.notebook;
  return name === undefined ? undefined : spec.options?.notebooks?.[name];
}

/** Where the task failed in the user's own code, or else where its cells begin. */
export function originOf(dag: DagDetail, task: Task, spec?: TaskSpec): Origin | undefined {
  const notebook = notebookOf(dag, task.task_id);
  if (notebook)
    return { file: notebook.file, cell: task.failure?.cell ?? (spec?.cells?.[0] ?? 0) + 1 };
  const frames = [...(task.failure?.traceback ?? '').matchAll(FRAME)];
  const own = frames.findLast(([, file]) => !INSTALLED.test(file));
  return own && { file: own[1], line: Number(own[2]) };
}
