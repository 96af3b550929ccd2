import type { ComponentChildren } from 'preact';
import { counted } from '../format';
import { useAction, useQuery } from '../hooks';
import { useHost, useRole } from '../host';
import { ActionProblem } from '../parts/Notices';

export function SchedulerBar() {
  const status = useQuery('scheduler.status', {}).data;
  if (!status) return null;
  const { running, running_runs, queued_runs } = status;
  const work = [
    running_runs && `${counted(running_runs, 'run')} going`,
    queued_runs && `${queued_runs} queued`
  ]
    .filter(Boolean)
    .join(', ');
  return (
    <Switchboard running={running} class="nbf-bar nbf-scheduler">
      <span class="nbf-lamp" data-on={running} />
      <span class="nbf-grow" role="status" title={status.project}>
        Scheduler {running ? 'running' : 'stopped'}
        <small class="nbf-faint">
          {running ? work || `${status.project.split('/').at(-1)}/` : "Schedules don't fire."}
        </small>
      </span>
    </Switchboard>
  );
}

export function SchedulerNotice() {
  if (useQuery('scheduler.status', {}).data?.running !== false) return null;
  return (
    <Switchboard running={false} class="nbf-notice">
      <span class="nbf-grow">The scheduler is stopped, so schedules don't fire.</span>
    </Switchboard>
  );
}

function Switchboard({
  running,
  ...props
}: {
  running: boolean;
  class: string;
  children: ComponentChildren;
}) {
  const { transport } = useHost();
  const action = useAction();
  const [verb, going] = running ? ['Stop', 'Stopping…'] : ['Start', 'Starting…'];
  const flip = () => transport.call(running ? 'scheduler.stop' : 'scheduler.start', {});
  return (
    <>
      <div class={props.class}>
        {props.children}
        {useRole('admin') && (
          <button disabled={action.busy} onClick={() => action.run(flip)}>
            {action.busy ? going : verb}
          </button>
        )}
      </div>
      <ActionProblem action={action} />
    </>
  );
}
