import { useLayoutEffect, useState } from 'preact/hooks';
import { GraphView } from '../../views/graph/GraphView';
import { Empty, Problem } from '../../views/parts/Notices';
import { goToCell } from '../documents';
import { makeTasksFromHeadings } from './editing';
import type { LiveOutline } from './outline';

/** The graph beside a notebook. It follows edits and the active cell. */
export function TaskGraph({ outline }: { outline: LiveOutline }) {
  const [, redraw] = useState(0);
  const { graph, error, panel, planned } = outline;
  useLayoutEffect(() => {
    const changed = () => redraw(count => count + 1);
    const signals = [outline.changed, panel.content.activeCellChanged];
    signals.forEach(signal => signal.connect(changed));
    return () => signals.forEach(signal => signal.disconnect(changed));
  }, [outline, panel]);
  const active = planned.indexOf(panel.content.activeCell?.model as (typeof planned)[0]);
  return (
    <>
      <header class="nbf-bar nbf-title">
        <h2 class="nbf-clipped">Tasks of {panel.title.label}</h2>
      </header>
      <Problem text={error?.message} />
      {graph ? (
        <GraphView
          downward
          graph={graph}
          selected={graph.nodes.find(node => node.cells.includes(active))?.task_id}
          onSelect={node => goToCell(panel, outline.cells.indexOf(planned[node.cells[0]]))}
        />
      ) : (
        !error && (
          <Empty title="This notebook runs as one task">
            <p>
              Split it into tasks, and a failed run can resume where it stopped. Select a cell and
              press Shift T, or:
            </p>
            <button class="nbf-primary" onClick={() => makeTasksFromHeadings(outline)}>
              Make tasks from headings
            </button>
          </Empty>
        )
      )}
    </>
  );
}
