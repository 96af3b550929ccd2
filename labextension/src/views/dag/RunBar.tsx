import type { Run } from '../../api/types';
import { duration, runDate, secondsOf } from '../format';
import { useAction, useNow, useQuery, type Bound } from '../hooks';
import { useHost, useRole } from '../host';
import { Dialog } from '../parts/Dialog';
import { DialogButton } from '../parts/DialogButton';
import { Select } from '../parts/Fields';
import { ActionProblem } from '../parts/Notices';
import { State } from '../parts/State';
import { isActive } from '../states';

/** `value` is the chosen run's id, or nothing to follow the latest. */
export function RunBar({
  run,
  zone,
  value,
  onChange
}: Bound<string | undefined> & { run: Run; zone: string }) {
  const { transport } = useHost();
  const action = useAction();
  const mayAct = useRole('user');
  const now = useNow(isActive(run.state));
  const { dag_id, run_id } = run;
  const recent = useQuery('runs.list', { dag_id, limit: 50 }).data ?? [];
  const listed = recent.some(each => each.run_id === run_id) ? recent : [...recent, run];
  const options = listed.map((each): [string, string] => [
    each.run_id,
    `${runDate(each, zone)} · ${each.run_type.replace('_', ' ')} · ${each.state}`
  ]);
  const queued = recent.filter(each => each.state === 'queued').length;
  const act = (method: 'runs.cancel' | 'runs.resume') => () =>
    action.run(() => transport.call(method, { dag_id, run_id }));
  return (
    <>
      <div class="nbf-bar nbf-run">
        <Select
          aria-label="Run"
          value={value ?? ''}
          options={[['', `Latest run${value ? '' : ` · ${runDate(run, zone)}`}`], ...options]}
          onChange={id => onChange(id || undefined)}
        />
        <State state={run.state} />
        {run.started_at && <span class="nbf-faint">{duration(secondsOf(run, now))}</span>}
        <span class="nbf-grow nbf-clipped" title={run.reason}>
          {run.reason}
        </span>
        {mayAct && queued > 1 && (
          <DialogButton
            label="End queued runs…"
            dialog={onClose => (
              <Dialog
                danger
                title={`End the queued runs of ${dag_id}?`}
                verb="End them"
                onSubmit={() => transport.call('runs.cancel_queued', { dag_id })}
                onClose={onClose}
              >
                <p>
                  They count as failed, so a backfill can rerun them. A run that has started goes
                  on.
                </p>
              </Dialog>
            )}
          />
        )}
        {mayAct && isActive(run.state) && (
          <button disabled={action.busy} onClick={act('runs.cancel')}>
            Cancel run
          </button>
        )}
        {mayAct && run.state === 'failed' && (
          <button
            class="nbf-primary"
            title="Keep the tasks that succeeded, and run the rest on the saved file"
            disabled={action.busy}
            onClick={act('runs.resume')}
          >
            Resume
          </button>
        )}
      </div>
      <ActionProblem action={action} />
    </>
  );
}
