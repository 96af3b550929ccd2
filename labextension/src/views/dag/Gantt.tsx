import { useRef } from 'preact/hooks';
import type { Run, Task } from '../../api/types';
import { classes, duration, secondsOf } from '../format';
import { useNow, useQuery, useRowsInSight } from '../hooks';
import { Empty, Pending } from '../parts/Notices';
import { Sign } from '../parts/State';
import { stateName } from '../states';

const ROW = 22;

interface Selection {
  task_id?: string;
  onSelect(task_id: string, map_index: number): void;
}

export function Gantt({ run: { dag_id, run_id }, ...selection }: Selection & { run: Run }) {
  const query = useQuery('runs.attempts', { dag_id, run_id });
  if (!query.data) return <Pending query={query} />;
  const started = query.data.filter(attempt => attempt.started_at);
  if (!started.length) return <Empty title="No task has started yet" />;
  return <Bars attempts={started} {...selection} />;
}

function Bars({ attempts, task_id, onSelect }: Selection & { attempts: Task[] }) {
  const scroller = useRef<HTMLDivElement>(null);
  const [first, last] = useRowsInSight(scroller, ROW);
  const now = useNow(attempts.some(attempt => attempt.state === 'running'));
  const startOf = (attempt: Task) => Date.parse(attempt.started_at!) / 1000;
  const inOrder = attempts.toSorted((a, b) => startOf(a) - startOf(b));
  const origin = startOf(inOrder[0]);
  const span = inOrder.reduce(
    (most, each) => Math.max(most, startOf(each) - origin + secondsOf(each, now)),
    0.001
  );
  const rows = new Map<string, Task[]>();
  for (const attempt of inOrder) {
    const name =
      attempt.task_id +
      (attempt.map_index < 0 ? '' : ` [${attempt.map_label ?? attempt.map_index}]`);
    rows.set(name, [...(rows.get(name) ?? []), attempt]);
  }
  const percent = (seconds: number) => `${(100 * seconds) / span}%`;
  return (
    <div class="nbf-grid nbf-gantt" ref={scroller}>
      <div class="nbf-line nbf-heads nbf-faint">
        <span>Since the first task began</span>
        <div class="nbf-track">
          {[0, 0.5, 1].map(part => (
            <small key={part}>{duration(part * span)}</small>
          ))}
        </div>
        <small />
      </div>
      <div style={{ height: rows.size * ROW, paddingTop: first * ROW }}>
        {[...rows].slice(first, last).map(([name, tries]) => {
          const latest = tries.at(-1)!;
          return (
            <div
              key={name}
              class={classes('nbf-line', latest.task_id === task_id && 'nbf-selected')}
              onClick={() => onSelect(latest.task_id, latest.map_index)}
            >
              <span>
                <Sign state={latest.state} /> <button class="nbf-link">{name}</button>
              </span>
              <div class="nbf-track">
                {tries.map(attempt => (
                  <b
                    key={attempt.try_number}
                    data-state={attempt.state}
                    style={{
                      left: percent(startOf(attempt) - origin),
                      width: percent(secondsOf(attempt, now))
                    }}
                    title={`Attempt ${attempt.try_number}: ${stateName(attempt.state)}, ${duration(secondsOf(attempt, now))}`}
                  />
                ))}
              </div>
              <small class="nbf-faint">{duration(secondsOf(latest, now))}</small>
            </div>
          );
        })}
      </div>
    </div>
  );
}
