import type { DagSummary } from '../../api/types';
import { moment } from '../format';
import { useHost } from '../host';

export function ScheduleLine({ dag }: { dag: DagSummary }) {
  const { inWords } = useHost();
  const schedule = dag.schedule ? (inWords?.(dag.schedule) ?? dag.schedule) : 'Runs when triggered';
  const next = dag.next_run && `next ${moment(dag.next_run.run_after)}`;
  const status = dag.schedule && (dag.paused ? 'paused' : next);
  return (
    <span
      class="nbf-faint"
      title={[dag.schedule && `${dag.schedule} (${dag.timezone})`, dag.reason]
        .filter(Boolean)
        .join('\n')}
    >
      {schedule}
      {status && (
        <>
          {' '}
          · <span class="nbf-whole">{status}</span>
        </>
      )}
    </span>
  );
}
