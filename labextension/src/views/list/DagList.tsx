import { useState } from 'preact/hooks';
import type { DagDetail, DagSummary, LoadError, Run } from '../../api/types';
import { PauseSwitch } from '../dag/PauseSwitch';
import { ScheduleLine } from '../dag/ScheduleLine';
import { TriggerDialog } from '../dag/TriggerDialog';
import { counted, runDate } from '../format';
import { useAction, useQuery } from '../hooks';
import { useHost, useRole } from '../host';
import { Search } from '../parts/Fields';
import { ActionProblem, Empty, Pending } from '../parts/Notices';
import { Sign } from '../parts/State';
import { SchedulerBar } from './Scheduler';

const PAGE = 25;

/** `current` is the DAG that is open beside the list. */
export function DagList({ current }: { current?: string }) {
  const errors = useQuery('dags.errors', {}).data ?? [];
  const { openAdmin } = useHost();
  return (
    <div class="nbf-list">
      <SchedulerBar />
      {errors.length > 0 && <LoadErrors errors={errors} />}
      <Dags current={current} />
      {openAdmin && (
        <footer class="nbf-bar nbf-foot">
          <button class="nbf-link" onClick={openAdmin}>
            Variables, connections, pools, datasets
          </button>
        </footer>
      )}
    </div>
  );
}

function Welcome() {
  const { createExample } = useHost();
  const action = useAction();
  return (
    <Empty title="No DAGs yet">
      <p>
        Open a notebook and press Run as DAG or Schedule, or put DAG files in the dags folder and
        start the scheduler.
      </p>
      {createExample && (
        <button
          class="nbf-primary"
          disabled={action.busy}
          onClick={() => action.run(createExample)}
        >
          Create an example
        </button>
      )}
      <ActionProblem action={action} />
    </Empty>
  );
}

function LoadErrors({ errors }: { errors: LoadError[] }) {
  const { openFile } = useHost();
  return (
    <details class="nbf-errors" open={errors.length < 4}>
      <summary>{counted(errors.length, 'import error')}</summary>
      {errors.slice(0, PAGE).map(({ file, message, line, cell }, index) => {
        const name = file + (cell ? `, cell ${cell}` : line ? `:${line}` : '');
        return (
          <div key={index}>
            {openFile ? (
              <button class="nbf-link" onClick={() => openFile(file, { line, cell })}>
                {name}
              </button>
            ) : (
              <strong>{name}</strong>
            )}
            <p title={message}>
              {message.split('\nTraceback')[0].replace(/^(line|Cell) \d+: /, '')}
            </p>
          </div>
        );
      })}
    </details>
  );
}

function Dags({ current }: { current?: string }) {
  const [search, setSearch] = useState('');
  const [most, setMost] = useState(PAGE);
  const query = useQuery('dags.list', { search, size: most + 1 });
  const found = query.data ?? query.previous;
  if (!found) return <Pending query={query} />;
  if (query.data && !found.length && !search) return <Welcome />;
  return (
    <>
      <div class="nbf-bar">
        <Search label="Search DAGs and tags" value={search} onChange={setSearch} />
      </div>
      <ul class="nbf-dags" aria-label="DAGs">
        {found.slice(0, most).map(dag => (
          <Dag key={dag.dag_id} dag={dag} isCurrent={dag.dag_id === current} onTag={setSearch} />
        ))}
        {found.length > most && (
          <li>
            <button onClick={() => setMost(most + PAGE)}>Show more</button>
          </li>
        )}
        {!found.length && (
          <li>
            <Empty title="No DAG matches" />
          </li>
        )}
      </ul>
    </>
  );
}

function Dag({
  dag,
  isCurrent,
  onTag
}: {
  dag: DagSummary;
  isCurrent: boolean;
  onTag(tag: string): void;
}) {
  const { transport, openDag } = useHost();
  const action = useAction();
  const [asking, setAsking] = useState<DagDetail>();
  const { dag_id } = dag;
  const open = ({ run_id }: Run) => openDag({ dag_id, run_id });
  const trigger = async () => {
    const detail = await transport.call('dags.get', { dag_id });
    if (detail.spec.params?.length) setAsking(detail);
    else open(await transport.call('runs.trigger', { dag_id }));
  };
  return (
    <li aria-label={dag_id} aria-current={isCurrent}>
      <div class="nbf-row">
        <span class="nbf-grow nbf-clipped">
          <button
            class="nbf-link nbf-name"
            title={dag.description || dag.file}
            onClick={() => openDag({ dag_id })}
          >
            {dag_id}
          </button>
        </span>
        {useRole('user') && (
          <button
            class="nbf-quiet"
            aria-label={`Trigger ${dag_id}`}
            disabled={action.busy}
            onClick={() => action.run(trigger)}
          >
            Trigger
          </button>
        )}
        {dag.in_folder && <PauseSwitch dag={dag} action={action} />}
      </div>
      <ScheduleLine dag={dag} />
      <div class="nbf-recent">
        {dag.recent_runs.toReversed().map(run => (
          <button
            key={run.id}
            class="nbf-link"
            title={`${runDate(run, dag.timezone)}: ${run.state}\n${run.reason}`}
            aria-label={`Run of ${runDate(run, dag.timezone)}: ${run.state}`}
            onClick={() => open(run)}
          >
            <Sign state={run.state} />
          </button>
        ))}
        {dag.tags.map(tag => (
          <button key={tag} class="nbf-tag" onClick={() => onTag(tag)}>
            {tag}
          </button>
        ))}
      </div>
      <ActionProblem action={action} />
      {asking && <TriggerDialog dag={asking} onRun={open} onClose={() => setAsking(undefined)} />}
    </li>
  );
}
