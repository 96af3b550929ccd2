import type { Cell, ICellModel } from '@jupyterlab/cells';
import { render } from 'preact';
import type { GraphNode } from '../../api/types';
import { counted } from '../../views/format';
import { Problem } from '../../views/parts/Notices';
import { State } from '../../views/parts/State';
import type { LiveOutline } from './outline';
import { holdsParameters } from './tags';

interface Actions {
  edit(index: number): void;
  open(task_id: string): void;
}

/** Marks each task's first cell with a badge, and all of its cells with a line down their side. */
export function showBadges(outline: LiveOutline, actions: Actions): void {
  const slots = new WeakMap<Cell, HTMLElement>();
  const slotOf = (cell: Cell) => {
    if (!slots.has(cell)) {
      const slot = Object.assign(document.createElement('div'), { className: 'nbf nbf-badges' });
      slots.set(cell, slot);
      // A cell that is out of sight has no header until it is first drawn.
      void cell.ready.then(() => cell.node.querySelector('.jp-CellHeader')?.append(slot));
    }
    return slots.get(cell)!;
  };

  outline.changed.connect(() => {
    const { planned, error, panel } = outline;
    const owners = new Map<ICellModel, GraphNode>();
    outline.graph?.nodes.forEach(node =>
      node.cells.forEach(index => owners.set(planned[index], node))
    );
    panel.content.widgets.forEach((cell, index) => {
      const node = owners.get(cell.model);
      if (node) cell.node.dataset.nbflowState = node.state ?? 'none';
      else delete cell.node.dataset.nbflowState;
      const starts = node && planned[node.cells[0]] === cell.model;
      const problem = error?.cell === index + 1 ? error.message : undefined;
      const isParameters = holdsParameters(cell.model);
      if (!starts && !problem && !isParameters && !slots.has(cell)) return;
      render(
        <>
          {starts && (
            <div class="nbf-badge" role="group" aria-label={`Task ${node.task_id}`}>
              <button
                class="nbf-link"
                title="Edit this task"
                onClick={() => actions.edit(panel.content.widgets.indexOf(cell))}
              >
                {node.task_id}
              </button>
              <span class="nbf-faint">{counted(node.cells.length, 'cell')}</span>
              {node.state && (
                <button
                  class="nbf-link"
                  title="Show it in the latest run"
                  onClick={() => actions.open(node.task_id)}
                >
                  <State state={node.state} />
                </button>
              )}
            </div>
          )}
          {isParameters && (
            <div class="nbf-badge nbf-parameters" title="A run or a schedule can override these">
              parameters
            </div>
          )}
          <Problem text={problem} />
        </>,
        slotOf(cell)
      );
    });
  });
}
