import type { DagSummary } from '../../api/types';
import { browserZone, moment } from '../format';

export function ScheduleLine({ dag }: { dag: DagSummary }) {
  const status = statusOf(dag);
  return (
    <span class="nbf-faint" title={dag.reason}>
      {dag.schedule.replace(` (${browserZone()})`, '')}
      {status && ' · '}
      <span class="nbf-whole">{status}</span>
    </span>
  );
}

function statusOf({ paused, in_folder, next_run, timezone }: DagSummary): string {
  if (paused) return in_folder ? 'paused' : '';
  if (!next_run) return '';
  const isOverdue = Date.now() - Date.parse(next_run.run_after) > 60_000;
  return `${isOverdue ? 'due since' : 'next'} ${moment(next_run.run_after, timezone)}`;
}
