import { moment } from '../format';
import { useQuery } from '../hooks';
import { useHost, type Place } from '../host';
import { Table } from '../parts/Facts';
import { Empty, Pending } from '../parts/Notices';

export function Datasets() {
  const { openDag } = useHost();
  const query = useQuery('dags.assets', {});
  if (!query.data) return <Pending query={query} />;
  if (!query.data.length) {
    return (
      <Empty title="No datasets yet">
        A task updates one by naming it in its outlets, and a DAG that is scheduled on it then runs.
      </Empty>
    );
  }
  const link = (text: string, place: Place) => (
    <div>
      <button class="nbf-link" onClick={() => openDag(place)}>
        {text}
      </button>
    </div>
  );
  const rows = query.data.map(({ asset, producers, consumers, events }) => [
    <strong>{asset}</strong>,
    producers.map(([dag_id, task_id]) => link(`${dag_id} › ${task_id}`, { dag_id, task_id })),
    consumers.map(dag_id => link(dag_id, { dag_id })),
    events
      .slice(0, 3)
      .map(({ at, dag_id, run_id }) =>
        dag_id ? link(moment(at), { dag_id, run_id }) : <div>{moment(at)}</div>
      )
  ]);
  return (
    <div class="nbf-page">
      <Table columns={['Dataset', 'Updated by', 'Starts', 'Latest updates']} rows={rows} />
    </div>
  );
}
