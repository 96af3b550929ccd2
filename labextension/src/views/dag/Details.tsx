import type { Alert, DagDetail, Run, RunDates } from '../../api/types';
import { asText, counted, dated } from '../format';
import { useAction, useQuery } from '../hooks';
import { useHost, useRole } from '../host';
import { DeleteButton } from '../parts/DialogButton';
import { Facts } from '../parts/Facts';
import { ActionProblem } from '../parts/Notices';
import { Terminal } from '../task/Terminal';

const DIALECTS = { nbflow: '', airflow2: 'Airflow 2', airflow3: 'Airflow 3' };

export function Details({
  dag,
  run,
  onRunDeleted
}: {
  dag: DagDetail;
  run: Run | null;
  onRunDeleted(): void;
}) {
  const { transport } = useHost();
  const [mayAct, mayDelete] = [useRole('user'), useRole('op')];
  const { summary, spec } = dag;
  const { dag_id, timezone } = summary;
  const log = useQuery('runs.log', run && { dag_id, run_id: run.run_id }).data?.text;
  const dates = (runs: RunDates[]) =>
    runs
      .map(
        ({ run_after, logical_date }) =>
          dated(run_after, timezone) +
          (logical_date && logical_date !== run_after
            ? `, dated ${dated(logical_date, timezone)}`
            : '')
      )
      .join('\n');
  return (
    <div class="nbf-page nbf-details">
      {run && (
        <div>
          <Facts
            title="This run"
            facts={[
              ['Id', run.run_id],
              ['Reason', run.reason],
              ['Logical date', dated(run.logical_date, timezone)],
              [
                'Data interval',
                run.interval_start &&
                  `${dated(run.interval_start, timezone)} to ${dated(run.interval_end, timezone)}`
              ],
              ['Started', dated(run.started_at, timezone)],
              ['Ended', dated(run.ended_at, timezone)],
              ['Conf', Object.keys(run.conf).length > 0 && <pre>{asText(run.conf, 2)}</pre>],
              [
                'Alerts, callbacks',
                log && (
                  <pre>
                    <Terminal text={log} />
                  </pre>
                )
              ]
            ]}
          />
          {mayAct && <RunActions run={run} onDeleted={onRunDeleted} />}
        </div>
      )}
      <Facts
        title="Schedule"
        facts={[
          ['Schedule', summary.schedule],
          ['Status', summary.reason],
          ['Time zone', timezone],
          ['Next runs', dates(dag.next_runs)],
          ['Missed runs', dates(dag.missed)],
          ['Catch-up', spec.schedule?.catchup ? 'On' : 'Off'],
          ['Runs at once', spec.max_active_runs ?? 16],
          ['Alerts', spec.alerts?.map(alertLine).join('\n')],
          ['Runs are kept', spec.keep_days && `For ${counted(spec.keep_days, 'day')}`]
        ]}
      />
      <Facts
        title="Default parameters"
        facts={(spec.params ?? []).map(({ name, default: usual }) => [
          name,
          JSON.stringify(spec.preset_params?.[name] ?? usual ?? null)
        ])}
      />
      <div>
        <Facts
          title="DAG"
          facts={[
            ['File', summary.file],
            ['Notebook', summary.source_file !== summary.file && summary.source_file],
            ['Rules of', DIALECTS[summary.dialect]],
            ['Description', summary.description],
            ['Tags', summary.tags.join(', ')],
            ['Owners', summary.owners.join(', ')],
            ['Warnings', spec.warnings?.join('\n')],
            ['Doc', spec.doc]
          ]}
        />
        {mayDelete && (
          <DeleteButton
            label="Delete all history…"
            what={`the history of ${dag_id}`}
            effect="All its runs, logs, XComs and notebooks are deleted for good. Its file stays."
            onDelete={() => transport.call('dags.delete', { dag_id })}
          />
        )}
      </div>
    </div>
  );
}

/** Whoever knows a webhook's path can post to it. */
function alertLine({ to, on = ['failure'] }: Alert): string {
  return `${/^https?:/i.test(to) ? 'A webhook' : to}, on ${on.join(' or ')}`;
}

function RunActions({
  run: { dag_id, run_id, state: now },
  onDeleted
}: {
  run: Run;
  onDeleted(): void;
}) {
  const { transport } = useHost();
  const action = useAction();
  return (
    <>
      <div class="nbf-row">
        {(['success', 'failed'] as const)
          .filter(state => state !== now)
          .map(state => (
            <button
              key={state}
              onClick={() =>
                action.run(() => transport.call('runs.mark', { dag_id, run_id, state }))
              }
            >
              Mark run {state}
            </button>
          ))}
        <DeleteButton
          label="Delete run…"
          what="this run"
          effect="Its logs, XComs, checkpoints and notebook are deleted for good."
          onDelete={() => transport.call('runs.delete', { dag_id, run_id }).then(onDeleted)}
        />
      </div>
      <ActionProblem action={action} />
    </>
  );
}
