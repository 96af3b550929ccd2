import { useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import type { Graph, GraphNode } from '../../api/types';
import { classes, counted, shortened } from '../format';
import { nest, useFolding, type Branch } from '../groups';
import { useHost } from '../host';
import { mostPressing, SIGNS, stateName } from '../states';
import { Camera } from './camera';
import { GROUP_HEADER, layOut, LONGEST_LABEL, LONGEST_NAME, type Box, type Line } from './layout';

interface Props {
  graph: Graph;
  selected?: string;
  downward?: boolean;
  onSelect?(node: GraphNode): void;
}

export function GraphView({ graph, selected, downward = false, onSelect }: Props) {
  const { inline } = useHost();
  const { isFolded, toggle } = useFolding(graph.nodes.length);
  const top = nest(graph.nodes, graph.groups);
  const inSight = (items: Branch<GraphNode>[]): Branch<GraphNode>[] =>
    items.flatMap(item => (isFolded(item.id) ? [item] : [item, ...inSight(item.children)]));
  const items = inSight(top);
  const shape = JSON.stringify([items.map(item => item.id), graph.edges, downward]);
  // eslint-disable-next-line react-hooks/exhaustive-deps -- A change of state must not cost a layout.
  const layout = useMemo(() => layOut(top, graph.edges, isFolded, downward), [shape]);
  const lines = useMemo(() => <Lines lines={layout.lines} />, [layout]);
  const chosen = items.findLast(item => item.tasks.some(task => task.task_id === selected));

  const [frame, drawing, camera] = [
    useRef<HTMLDivElement>(null),
    useRef<SVGGElement>(null),
    useRef<Camera>()
  ];
  useLayoutEffect(() => {
    const made = (camera.current = new Camera(frame.current!, drawing.current!, !inline));
    return () => made.dispose();
  }, [camera, drawing, frame, inline]);
  const subject = (chosen ?? items[0])?.id;
  const lastSubject = useRef<string>();
  useLayoutEffect(() => {
    // Folding a group must not send the view back to the selected task.
    const isNew = lastSubject.current === undefined || (chosen && subject !== lastSubject.current);
    lastSubject.current = subject;
    camera.current!.show(layout, isNew ? layout.boxes.get(subject) : undefined);
    // eslint-disable-next-line react-hooks/exhaustive-deps -- `chosen` is made anew by each render.
  }, [camera, layout, subject]);

  return (
    <div class="nbf-graph">
      <div
        class="nbf-canvas"
        ref={frame}
        tabIndex={0}
        role="group"
        aria-label="Graph. Arrow keys pan; plus and minus zoom."
      >
        <svg>
          <g ref={drawing}>
            {items
              .filter(item => item.group && !isFolded(item.id))
              .map(item => {
                const { x, y, width, height } = layout.boxes.get(item.id)!;
                return (
                  <rect
                    key={item.id}
                    class="nbf-group"
                    x={x}
                    y={y}
                    width={width}
                    height={height}
                    rx={8}
                  />
                );
              })}
            {lines}
            {items.map(item => (
              <Node
                key={item.id}
                item={item}
                box={layout.boxes.get(item.id)!}
                open={!!item.group && !isFolded(item.id)}
                selected={item === chosen}
                onPress={() => (item.group ? toggle(item.id) : onSelect?.(item.tasks[0]))}
                onFocus={box => camera.current!.reveal(box)}
              />
            ))}
          </g>
        </svg>
      </div>
      <div class="nbf-zoom">
        <button aria-label="Zoom out" onClick={() => camera.current!.zoom(0.8)}>
          −
        </button>
        <button aria-label="Zoom in" onClick={() => camera.current!.zoom(1.25)}>
          +
        </button>
        <button onClick={() => camera.current!.fit()}>Fit</button>
      </div>
    </div>
  );
}

function Lines({ lines }: { lines: Line[] }) {
  return (
    <g aria-hidden>
      <path class="nbf-edges" d={lines.map(line => line.path).join('')} />
      <path class="nbf-arrows" d={lines.map(line => line.arrow).join('')} />
      {lines
        .filter(line => line.label)
        .map(({ label, middle }, index) => (
          <text key={index} class="nbf-edge-label" x={middle.x} y={middle.y}>
            <title>{label}</title>
            {shortened(label, LONGEST_LABEL)}
          </text>
        ))}
    </g>
  );
}

interface NodeProps {
  item: Branch<GraphNode>;
  box: Box;
  open: boolean;
  selected: boolean;
  onPress(): void;
  onFocus(box: Box): void;
}

function Node({ item, box, open, selected, onPress, onFocus }: NodeProps) {
  const { group, tasks } = item;
  const state = mostPressing(tasks.map(task => task.state));
  const name = group ? `group ${group.group_id}` : tasks[0].task_id;
  const label = shortened(item.label, LONGEST_NAME);
  const [width, height] = [box.width, open ? GROUP_HEADER : box.height];
  const stacked = group ? group.mapped : tasks[0].mapped;
  const press = (event: KeyboardEvent) => {
    if (event.key !== 'Enter' && event.key !== ' ') return;
    event.preventDefault();
    onPress();
  };
  return (
    <g
      class={classes(open ? 'nbf-group-header' : 'nbf-node', selected && 'nbf-selected')}
      transform={`translate(${box.x} ${box.y})`}
      data-state={state ?? 'none'}
      role="button"
      tabindex={0}
      aria-label={`${name}: ${stateName(state)}`}
      aria-expanded={group && open}
      onClick={onPress}
      onKeyDown={press}
      onFocus={event =>
        event.currentTarget.matches(':focus-visible') && onFocus({ ...box, height })
      }
    >
      <title>{[name, group ? group.doc : tasks[0].reason].filter(Boolean).join('\n')}</title>
      {stacked && !open && <rect x={4} y={4} width={width} height={height} rx={6} />}
      <rect width={width} height={height} rx={6} />
      {open ? (
        <text x={12} y={18}>
          ▾ {label}
          {stacked && ' [ ]'}
        </text>
      ) : (
        <>
          <circle cx={19} cy={22} r={9} />
          <text class="nbf-node-sign" x={19} y={22}>
            {state && SIGNS[state]}
          </text>
          <text x={36} y={19}>
            {group && '▸ '}
            {label}
          </text>
          <text class="nbf-node-note" x={36} y={34}>
            {shortened(noteOf(item), (width - 42) / 5.6)}
          </text>
        </>
      )}
    </g>
  );
}

function noteOf({ group, tasks }: Branch<GraphNode>): string {
  if (group) return counted(tasks.length, 'task');
  const { state, mapped, counts, cells, operator } = tasks[0];
  const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
  if (mapped && state && state !== 'none' && total)
    return `${counts[state] ?? 0} of ${total} ${stateName(state)}`;
  if (state && state !== 'none') return stateName(state);
  if (mapped) return 'mapped';
  if (cells.length > 1) return `cells ${cells[0] + 1}–${cells.at(-1)! + 1}`;
  return cells.length ? `cell ${cells[0] + 1}` : operator;
}
