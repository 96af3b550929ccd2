import type { DagSummary } from '../../api/types';
import { browserZone, moment } from '../format';

export function ScheduleLine({ dag }: { dag: DagSummary }) {
  const status =
    dag.next_run &&
    (dag.paused ? 'paused' : `next ${moment(dag.next_run.run_after, dag.timezone)}`);
  return (
    <span class="nbf-faint" title={dag.reason}>
      {dag.schedule.replace(` (${browserZone()})`, '')}
      {status && ' · '}
      <span class="nbf-whole">{status}</span>
    </span>
  );
}
