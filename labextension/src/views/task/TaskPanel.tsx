import type { TaskRef } from '../../api/operations';
import type { DagDetail, Task, TaskSpec } from '../../api/types';
import { asText, dated, duration, moment, secondsOf } from '../format';
import { useAction, useNow, useQuery, type Bound } from '../hooks';
import { useHost, useRole, type TaskTab } from '../host';
import { DialogButton } from '../parts/DialogButton';
import { Facts } from '../parts/Facts';
import { ActionProblem, Pending } from '../parts/Notices';
import { State } from '../parts/State';
import { Tabs } from '../parts/Tabs';
import { ClearDialog } from './ClearDialog';
import { Log } from './Log';
import { useMapIndex, type ChosenIndex } from './mapIndex';
import { originOf } from './origin';
import { Terminal } from './Terminal';
import { XComs } from './XComs';

const TABS: [TaskTab, string][] = [
  ['logs', 'Logs'],
  ['xcom', 'XComs'],
  ['details', 'Details']
];

interface Props {
  dag: DagDetail;
  where: TaskRef;
  mapped: boolean;
  index: ChosenIndex;
  tab: Bound<TaskTab>;
  onClose(): void;
}

export function TaskPanel({ dag, where: anyIndex, mapped, index, tab, onClose }: Props) {
  const { map_index, picker, isKnown } = useMapIndex(mapped ? anyIndex : null, index);
  const where = { ...anyIndex, map_index };
  const query = useQuery('tasks.get', isKnown ? where : null);
  const task = query.data;
  const now = useNow(task?.state === 'running');
  const spec = dag.spec.tasks?.find(each => each.task_id === where.task_id);
  return (
    <aside class="nbf-task" aria-label={`Task ${where.task_id}`}>
      <header class="nbf-bar">
        <h2>{where.task_id}</h2>
        {task && <State state={task.state} />}
        <span class="nbf-faint nbf-grow">{task?.started_at && duration(secondsOf(task, now))}</span>
        {picker}
        <button class="nbf-quiet" aria-label="Close the task" onClick={onClose}>
          ✕
        </button>
      </header>
      {task ? (
        <>
          <Outcome task={task} brief={tab.value !== 'logs'} />
          <Actions dag={dag} spec={spec} where={where} task={task} />
          <Tabs label="Task" tabs={TABS} {...tab} />
          <div class="nbf-task-body" role="tabpanel">
            {tab.value === 'logs' && <Log key={map_index} where={where} task={task} />}
            {tab.value === 'xcom' && <XComs where={where} />}
            {tab.value === 'details' && (
              <Details task={task} spec={spec} zone={dag.summary.timezone} />
            )}
          </div>
        </>
      ) : (
        <Pending query={query} />
      )}
    </aside>
  );
}

/** Why it failed, or why it waits. */
function Outcome({
  task: { failure, reason, state, wake_at },
  brief
}: {
  task: Task;
  brief: boolean;
}) {
  const step = state === 'up_for_retry' ? 'attempt' : 'check';
  return (
    <>
      {reason && !(failure && state === 'failed' && reason.includes(failure.message)) && (
        <p class="nbf-reason">
          {reason}
          {wake_at && state.startsWith('up_for') && (
            <small class="nbf-faint">
              Next {step}: {moment(wake_at)}
            </small>
          )}
        </p>
      )}
      {failure && state !== 'success' && (
        <div class="nbf-failure" tabIndex={0} role="group" aria-label="Failure">
          <strong>
            {failure.cell && `Cell ${failure.cell}: `}
            {failure.message}
          </strong>
          {failure.traceback && !brief && (
            <pre>
              <Terminal text={failure.traceback} />
            </pre>
          )}
        </div>
      )}
    </>
  );
}

function Actions({
  dag,
  spec,
  where,
  task
}: {
  dag: DagDetail;
  spec?: TaskSpec;
  where: TaskRef;
  task: Task;
}) {
  const { transport, debug, openFile } = useHost();
  const action = useAction();
  if (!useRole('user')) return null;
  const origin = originOf(dag, task, spec);
  const mark = (state: 'success' | 'failed') =>
    task.state !== state && (
      <button
        disabled={action.busy}
        onClick={() => action.run(() => transport.call('tasks.mark', { ...where, state }))}
      >
        Mark {state}
      </button>
    );
  return (
    <>
      <div class="nbf-bar">
        {debug && origin?.cell && task.failure && (
          <button
            class="nbf-primary"
            disabled={action.busy}
            onClick={() => action.run(() => debug(dag, where))}
          >
            Debug in a notebook
          </button>
        )}
        {openFile && origin && (
          <button onClick={() => openFile(origin.file, origin)}>
            Go to {origin.cell ? 'cell' : 'line'}
          </button>
        )}
        <DialogButton
          label="Clear…"
          dialog={onClose => <ClearDialog where={where} onClose={onClose} />}
        />
        {mark('success')}
        {mark('failed')}
      </div>
      <ActionProblem action={action} />
    </>
  );
}

function Details({ task, spec, zone }: { task: Task; spec?: TaskSpec; zone: string }) {
  const checkpoint = task.checkpoint_seconds;
  return (
    <div class="nbf-page">
      <Facts
        title="Rendered templates"
        facts={Object.entries(task.rendered).map(([name, value]) => [
          name,
          <pre>{asText(value, 2)}</pre>
        ])}
      />
      <Facts
        title="Task"
        facts={[
          ['Operator', spec?.operator],
          ['Attempt', task.try_number || ''],
          ['Started', dated(task.started_at, zone)],
          ['Ended', dated(task.ended_at, zone)],
          ['Checkpoint took', checkpoint !== null && duration(checkpoint)],
          ['Retries', spec?.retries ?? 0],
          ['Timeout', spec?.timeout && duration(spec.timeout)],
          ['Trigger rule', spec?.trigger_rule ?? 'all_success'],
          ['Pool', task.pool],
          ['Updates', spec?.outlets?.join('\n')],
          ['Notes', task.notes.join('\n')],
          ['Doc', spec?.doc]
        ]}
      />
    </div>
  );
}
