import { useState } from 'preact/hooks';
import type { DagSummary } from '../../api/types';
import { counted } from '../format';
import type { Action } from '../hooks';
import { useHost, useRole } from '../host';
import { Dialog } from '../parts/Dialog';

/** Asks first if unpausing would start runs at once. */
export function PauseSwitch({
  dag: { dag_id, paused },
  action
}: {
  dag: DagSummary;
  action: Action;
}) {
  const { transport } = useHost();
  const [owed, setOwed] = useState(0);
  const unpause = () => transport.call('dags.unpause', { dag_id });
  const flip = async () => {
    if (!paused) return transport.call('dags.pause', { dag_id });
    const { owed_runs } = await transport.call('dags.get', { dag_id });
    return owed_runs ? setOwed(owed_runs) : unpause();
  };
  return (
    <>
      <button
        class="nbf-switch"
        role="switch"
        aria-checked={!paused}
        aria-label={`Schedule of ${dag_id}`}
        title={paused ? 'Paused. Click to unpause.' : 'Active. Click to pause.'}
        disabled={!useRole('user')}
        onClick={() => action.run(flip)}
      />
      {owed > 0 && (
        <Dialog
          title={`Unpause ${dag_id}?`}
          verb="Unpause"
          onSubmit={unpause}
          onClose={() => setOwed(0)}
        >
          <p>Its schedule owes {counted(owed, 'run')}, which will start now.</p>
        </Dialog>
      )}
    </>
  );
}
