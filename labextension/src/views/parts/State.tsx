import type { TaskState } from '../../api/types';
import { SIGNS, stateName } from '../states';

export function Sign({ state }: { state: TaskState | null }) {
  return (
    <span class="nbf-sign" data-state={state ?? 'none'} role="img" aria-label={stateName(state)}>
      {state && SIGNS[state]}
    </span>
  );
}

export function State({ state }: { state: TaskState | null }) {
  return (
    <span class="nbf-state" data-state={state ?? 'none'}>
      <span class="nbf-sign" aria-hidden>
        {state && SIGNS[state]}
      </span>
      {stateName(state)}
    </span>
  );
}

export function Legend({ states }: { states: (TaskState | null)[] }) {
  const present = new Set(states);
  const shown = (Object.keys(SIGNS) as TaskState[]).filter(state => present.has(state));
  return (
    <div class="nbf-legend">
      {shown.map(state => (
        <State key={state} state={state} />
      ))}
    </div>
  );
}
