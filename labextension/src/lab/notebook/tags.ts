/** Reads and writes a cell's task, in its tags or else in the `%%task` line that it has. */
import type { ICellModel } from '@jupyterlab/cells';

export interface TaskMarks {
  name: string;
  /** Null waits for everything above. */
  after: string[] | null;
  retries: string;
  timeout: string;
}

const OWN_TAG = /^\s*(?:(task)|(task|after|retries|timeout)\s*[:=](.*?))\s*$/i;
const TASK_LINE = /^\s*%%task\b[ \t]*([\p{L}\p{N}_.-]+(?=\s|$)(?![ \t]*=))?(.*)/u;
const OWN_OPTION = /\b(after|retries|timeout)\s*=(\s*(?![\w-]+\s*=)[^\s,#]+(?:\s*,\s*[^\s,]+)*)?/gi;

export function tagsOf(cell: ICellModel): string[] {
  return [cell.getMetadata('tags') ?? []].flat().filter(tag => typeof tag === 'string');
}

function setTags(cell: ICellModel, tags: string[]): void {
  if (tags.length) cell.setMetadata('tags', tags);
  else cell.deleteMetadata('tags');
}

const PARAMETERS = /^\s*parameters\s*$/i;

export function holdsParameters(cell: ICellModel): boolean {
  return tagsOf(cell).some(tag => PARAMETERS.test(tag));
}

export function writeParameters(cell: ICellModel, holds: boolean): void {
  const others = tagsOf(cell).filter(tag => !PARAMETERS.test(tag));
  setTags(cell, holds ? [...others, 'parameters'] : others);
}

function taskLine(cell: ICellModel): RegExpExecArray | null {
  return cell.type === 'code' ? TASK_LINE.exec(cell.sharedModel.getSource()) : null;
}

export function readTask(cell: ICellModel): TaskMarks | null {
  const line = taskLine(cell);
  const pairs = [
    ...tagsOf(cell)
      .map(tag => OWN_TAG.exec(tag))
      .flatMap(found => (found ? [[found[1] ?? found[2], found[3]]] : [])),
    ...(line
      ? [['task', line[1]], ...[...line[2].matchAll(OWN_OPTION)].map(found => found.slice(1))]
      : [])
  ];
  const values = (key: string) =>
    pairs.filter(([each]) => each.toLowerCase() === key).map(([, value]) => value?.trim() ?? '');
  if (!values('task').length) return null;
  const after = values('after')
    .flatMap(list => list.split(','))
    .map(name => name.replace(/["'\s]/g, ''));
  return {
    name: values('task').find(Boolean) ?? '',
    after: after.length ? after.filter(Boolean) : null,
    retries: values('retries')[0] ?? '',
    timeout: values('timeout')[0] ?? ''
  };
}

/** Null makes it an ordinary cell again. Other tags and options stay. */
export function writeTask(cell: ICellModel, task: TaskMarks | null): void {
  const others = tagsOf(cell).filter(tag => !OWN_TAG.test(tag));
  const line = taskLine(cell);
  const limits = (['retries', 'timeout'] as const)
    .filter(key => task?.[key])
    .map(key => [key, task![key].replace(/\s/g, '')]);
  if (line) {
    const options = [...(task?.after ? [['after', task.after.join()]] : []), ...limits].map(pair =>
      pair.join('=')
    );
    const words = ['%%task', task?.name, ...options, line[2].replace(OWN_OPTION, '').trim()];
    const end = Math.min(line[0].length + (task ? 0 : 1), cell.sharedModel.getSource().length);
    cell.sharedModel.updateSource(0, end, task ? words.filter(Boolean).join(' ') : '');
  }
  if (line || !task) return setTags(cell, others);
  const after = (task.after?.length === 0 ? [''] : (task.after ?? [])).map(name => `after:${name}`);
  setTags(cell, [
    task.name ? `task:${task.name}` : 'task',
    ...after,
    ...limits.map(pair => pair.join(':')),
    ...others
  ]);
}

/** Keeps other tasks' `after` true when a task is renamed or, with null, removed. */
export function followRename(cells: ICellModel[], old: string, name: string | null): void {
  for (const cell of cells) {
    const task = readTask(cell);
    if (!task?.after?.includes(old)) continue;
    // The removed task's cells join the task above, so only the notebook's order is safe.
    writeTask(cell, {
      ...task,
      after: name ? task.after.map(each => (each === old ? name : each)) : null
    });
  }
}
