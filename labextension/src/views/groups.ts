import { useState } from 'preact/hooks';
import type { Group } from '../api/types';

/** A task, or a group with what it holds. Ids are unique among both. */
export interface Branch<T> {
  id: string;
  label: string;
  group?: Group;
  children: Branch<T>[];
  tasks: T[];
}

/** Tasks within their groups, each group where its first task comes. */
export function nest<T extends { task_id: string; group: string | null }>(
  tasks: T[],
  groups: Group[]
): Branch<T>[] {
  const known = new Map(groups.map(group => [group.group_id, group]));
  const made = new Map<string, Branch<T>>();
  const top: Branch<T>[] = [];
  const holder = (id: string | null | undefined, task: T): Branch<T>[] => {
    const group = known.get(id ?? '');
    if (!group) return top;
    const siblings = holder(group.parent, task);
    let branch = made.get(group.group_id);
    if (!branch) {
      branch = {
        id: `group ${group.group_id}`,
        label: group.label,
        group,
        children: [],
        tasks: []
      };
      made.set(group.group_id, branch);
      siblings.push(branch);
    }
    branch.tasks.push(task);
    return branch.children;
  };
  for (const task of tasks) {
    const prefix =
      task.group && task.task_id.startsWith(`${task.group}.`) ? task.group.length + 1 : 0;
    const label = task.task_id.slice(prefix);
    holder(task.group, task).push({
      id: `task ${task.task_id}`,
      label,
      children: [],
      tasks: [task]
    });
  }
  return top;
}

const MOST_TASKS_UNFOLDED = 40;

export interface Folding {
  isFolded(id: string): boolean;
  toggle(id: string): void;
}

/** Groups start open in a small DAG, and folded in a large one. */
export function useFolding(taskCount: number): Folding {
  const [chosen, setChosen] = useState<Record<string, boolean>>({});
  const isFolded = (id: string) => chosen[id] ?? taskCount > MOST_TASKS_UNFOLDED;
  return { isFolded, toggle: id => setChosen({ ...chosen, [id]: !isFolded(id) }) };
}
