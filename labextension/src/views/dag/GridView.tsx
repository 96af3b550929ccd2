import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { Grid, Run } from '../../api/types';
import { classes, duration, runDate, secondsOf } from '../format';
import { nest, useFolding, type Branch } from '../groups';
import { useNow, useQuery, useRowsInSight } from '../hooks';
import { Select } from '../parts/Fields';
import { Pending } from '../parts/Notices';
import { Legend, Sign } from '../parts/State';
import { isActive, mostPressing, SIGNS, stateName } from '../states';

const ROW = 22;
const STEPS: Record<string, [number, number]> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1]
};

interface Selection {
  zone: string;
  run_id: string;
  task_id?: string;
  onSelect(run_id: string, task_id?: string): void;
}

type Row = Branch<Grid['rows'][number]> & { depth: number };

export function GridView({ dag_id, ...selection }: Selection & { dag_id: string }) {
  const [limit, setLimit] = useState(50);
  const [offset, setOffset] = useState(0);
  const query = useQuery('dags.grid', { dag_id, limit, offset });
  const grid = query.data ?? query.previous;
  if (!grid) return <Pending query={query} />;
  return (
    <>
      <Cells grid={grid} {...selection} />
      <div class="nbf-bar nbf-foot">
        <Legend states={[...new Set(grid.rows.flatMap(row => row.states))]} />
        <button disabled={!grid.has_earlier} onClick={() => setOffset(offset + limit)}>
          Earlier
        </button>
        <button disabled={!offset} onClick={() => setOffset(Math.max(0, offset - limit))}>
          Later
        </button>
        <Select
          aria-label="Runs shown"
          value={String(limit)}
          onChange={count => setLimit(Number(count))}
          options={['25', '50', '100'].map(count => [count, `${count} runs`])}
        />
      </div>
    </>
  );
}

function Cells({ grid, zone, run_id, task_id, onSelect }: Selection & { grid: Grid }) {
  const scroller = useRef<HTMLDivElement>(null);
  const [first, last] = useRowsInSight(scroller, ROW);
  const { isFolded, toggle } = useFolding(grid.rows.length);
  const flatten = (items: Omit<Row, 'depth'>[], depth: number): Row[] =>
    items.flatMap(item => [
      { ...item, depth },
      ...(isFolded(item.id) ? [] : flatten(item.children, depth + 1))
    ]);
  const rows = flatten(nest(grid.rows, grid.groups), 0);
  const column = grid.runs.findIndex(run => run.run_id === run_id);
  const taskOf = (row: Row) => (row.group ? undefined : row.tasks[0].task_id);

  useLayoutEffect(
    () => void (scroller.current!.scrollLeft = scroller.current!.scrollWidth),
    [grid.runs.length]
  );
  // A task's panel takes room from the grid, which must not hide the run that was clicked.
  useLayoutEffect(() => {
    const head = scroller.current!.querySelector<HTMLElement>('.nbf-heads [aria-selected=true]');
    const { left, right } = scroller.current!.getBoundingClientRect();
    const box = head?.getBoundingClientRect();
    if (box && (box.right > right || box.left < left))
      scroller.current!.scrollLeft += box.right + 2 * ROW - right;
  }, [run_id, task_id]);
  const step = (event: KeyboardEvent) => {
    if (!STEPS[event.key]) return;
    event.preventDefault();
    const [down, right] = STEPS[event.key];
    const tasks = rows.filter(taskOf);
    const row = tasks[tasks.findIndex(each => taskOf(each) === task_id) + down];
    onSelect(
      (grid.runs[column + right] ?? grid.runs[column] ?? grid.runs[0]).run_id,
      row ? taskOf(row) : task_id
    );
    const element = scroller.current!;
    const top = rows.indexOf(row) * ROW;
    if (row)
      element.scrollTop = Math.min(
        top,
        Math.max(element.scrollTop, top - element.clientHeight + 6 * ROW)
      );
  };

  return (
    <div
      class="nbf-grid"
      ref={scroller}
      role="grid"
      aria-label="Tasks by runs. Arrow keys select."
      aria-rowcount={rows.length}
      tabIndex={0}
      onKeyDown={step}
    >
      <RunHeads
        zone={zone}
        runs={grid.runs}
        column={column}
        onSelect={id => onSelect(id, task_id)}
      />
      <div style={{ height: rows.length * ROW, paddingTop: first * ROW }}>
        {rows.slice(first, last).map(row => (
          <div
            key={row.id}
            role="row"
            class={classes('nbf-line', task_id && taskOf(row) === task_id && 'nbf-selected')}
          >
            <span role="rowheader" style={{ paddingLeft: 8 + 14 * row.depth }} title={taskOf(row)}>
              <button
                class="nbf-link"
                tabIndex={row.group ? 0 : -1}
                aria-expanded={row.group && !isFolded(row.id)}
                onClick={() => (row.group ? toggle(row.id) : onSelect(run_id, taskOf(row)))}
              >
                {row.group && (isFolded(row.id) ? '▸ ' : '▾ ')}
                {row.label}
                {(row.group ?? row.tasks[0]).mapped && ' [ ]'}
              </button>
            </span>
            {grid.runs.map((run, index) => {
              const state = row.group
                ? mostPressing(row.tasks.map(task => task.states[index]))
                : row.tasks[0].states[index];
              const words = state ? stateName(state) : 'not in this run';
              return (
                <i
                  key={run.id}
                  role="gridcell"
                  data-state={state}
                  aria-selected={index === column}
                  aria-label={words}
                  title={words}
                  onClick={() =>
                    row.group
                      ? toggle(row.id)
                      : onSelect(run.run_id, state ? taskOf(row) : undefined)
                  }
                >
                  {state && SIGNS[state]}
                </i>
              );
            })}
          </div>
        ))}
      </div>
    </div>
  );
}

interface HeadsProps {
  runs: Run[];
  zone: string;
  column: number;
  onSelect(run_id: string): void;
}

function RunHeads({ runs, zone, column, onSelect }: HeadsProps) {
  const dates = runs.map(run => /(\d+ \w+).*, (\d\d:\d\d)/.exec(runDate(run, zone))!);
  const sameTime = dates.every(([, , time]) => time === dates[0][2]);
  const labels = dates.map(([, day, time]) => (sameTime ? day : `${day} ${time}`));
  const now = useNow(runs.some(run => isActive(run.state)));
  const longest = Math.max(0.001, ...runs.map(run => secondsOf(run, now)));
  return (
    <div role="row" class="nbf-line nbf-heads">
      <span role="columnheader" class="nbf-faint">
        Longest run: {duration(longest)}
      </span>
      {runs.map((run, index) => (
        <div
          key={run.id}
          role="columnheader"
          data-state={run.state}
          aria-selected={index === column}
          title={`${runDate(run, zone)}\n${run.run_id}\n${run.state}, ${duration(secondsOf(run, now))}`}
          onClick={() => onSelect(run.run_id)}
        >
          {(runs.length - 1 - index) % 6 === 0 && (index >= 4 || runs.length < 5) && (
            <small data-short={index < 4}>{labels[index]}</small>
          )}
          <b style={{ height: 2 + (42 * secondsOf(run, now)) / longest }} />
          <Sign state={run.state} />
        </div>
      ))}
    </div>
  );
}
