import type { TaskState } from '../api/types';

/** Each state's sign, so that colour is never all that tells two apart. Most pressing first. */
export const SIGNS: Record<TaskState, string> = {
  failed: '✕',
  running: '▸',
  up_for_retry: '↻',
  upstream_failed: '!',
  deferred: 'z',
  up_for_reschedule: '◷',
  queued: '⋯',
  scheduled: '•',
  none: '',
  success: '✓',
  skipped: '»',
  removed: '–'
};

const BY_URGENCY = Object.keys(SIGNS) as TaskState[];

/** The state that stands for a group of tasks. */
export function mostPressing(states: (TaskState | null)[]): TaskState | null {
  const present = new Set(states);
  return BY_URGENCY.find(state => present.has(state)) ?? null;
}

export function stateName(state: TaskState | null): string {
  return state === null || state === 'none' ? 'not started' : state.replaceAll('_', ' ');
}

export function isActive(state: TaskState): boolean {
  return state === 'queued' || state === 'running';
}
