/** The views inside a notebook's output, as anywidget shows them. */
import '../../style/widget.css';
import type { Graph } from '../api/types';
import { DagView } from '../views/dag/DagView';
import { GraphView } from '../views/graph/GraphView';
import { useQuery } from '../views/hooks';
import type { Host, Place } from '../views/host';
import { DagList } from '../views/list/DagList';
import { mount, unmount } from '../views/mount';
import { State } from '../views/parts/State';
import { commTransport, type Model } from './comm';

/** A graph that the kernel pushes, since a kernel that is running a DAG may answer no calls. */
function Pushed({ graph }: { graph: Graph }) {
  return (
    <>
      <header class="nbf-bar nbf-title">
        <h1>{graph.dag_id}</h1>
        {graph.run && <State state={graph.run.state} />}
      </header>
      <GraphView graph={graph} />
    </>
  );
}

/** Says why the views are still loading, if the kernel keeps them waiting. */
function Silence() {
  const { data, error } = useQuery('dags.errors', {});
  if (data || error) return null;
  return (
    <p class="nbf-notice nbf-silence">
      Waiting for the kernel. If it has restarted, run this cell again.
    </p>
  );
}

function render({ model, el }: { model: Model; el: HTMLElement }): () => void {
  const ending = new AbortController();
  const element = el.appendChild(
    Object.assign(document.createElement('div'), { className: 'nbf-widget' })
  );
  element.dataset.lmSuppressShortcuts = 'true'; // Keys pressed here must not edit the notebook.
  let place = model.get<Place | null>('place');
  const go = (to: Place | null) => {
    place = to;
    draw();
  };
  const host: Host = {
    transport: commTransport(model, ending.signal),
    role: 'admin',
    inline: true,
    openDag: go
  };
  const draw = () => {
    const graph = model.get<string>('graph');
    const linked = (
      <>
        <Silence />
        {place && (
          <nav>
            <button class="nbf-link" onClick={() => go(null)}>
              ‹ All DAGs
            </button>
          </nav>
        )}
        {place ? <DagView place={place} /> : <DagList />}
      </>
    );
    mount(element, host, graph ? <Pushed graph={JSON.parse(graph)} /> : linked);
  };
  model.on('change:graph', draw);
  draw();
  return () => {
    ending.abort();
    model.off('change:graph', draw);
    unmount(element);
  };
}

export default { render };
