import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import type { TaskRef } from '../../api/operations';
import { messageOf, watch } from '../../api/transport';
import type { LogChunk, Task } from '../../api/types';
import { counted } from '../format';
import { useAction, useQuery, useSettled } from '../hooks';
import { useHost } from '../host';
import { Search, Select } from '../parts/Fields';
import { ActionProblem, Empty, Pending, Problem } from '../parts/Notices';
import { Terminal } from './Terminal';

const CHUNK_BYTES = 100_000;
const MOST_FOLLOWED_BYTES = 1_000_000;

type Attempt = TaskRef & { try_number: number };

export function Log({ where, task }: { where: TaskRef; task: Task }) {
  const [chosen, setChosen] = useState<number>();
  const [search, setSearch] = useState('');
  const sought = useSettled(search.trim());
  if (!task.try_number) return <Empty title="No log yet">It appears when the task starts.</Empty>;
  const attempt = { ...where, try_number: chosen ?? task.try_number };
  const tries = Array.from({ length: task.try_number }, (_, index) => String(index + 1));
  return (
    <>
      <div class="nbf-bar">
        <Select
          aria-label="Attempt"
          value={String(attempt.try_number)}
          options={tries.map(each => [each, `Attempt ${each}`])}
          onChange={each => setChosen(Number(each) === task.try_number ? undefined : Number(each))}
        />
        <Search label="Search the log" value={search} onChange={setSearch} />
      </div>
      {sought ? (
        <Matches attempt={attempt} text={sought} />
      ) : (
        <Tail key={JSON.stringify(attempt)} attempt={attempt} />
      )}
    </>
  );
}

function Matches({ attempt, text }: { attempt: Attempt; text: string }) {
  const query = useQuery('tasks.search_log', { ...attempt, text });
  if (!query.data) return <Pending query={query} />;
  if (!query.data.length) return <Empty title="No line of the log has that" />;
  const lines = query.data.map(([number, line]) => `${String(number).padStart(6)}  ${line}`);
  return (
    <pre class="nbf-log" tabIndex={0} aria-label={counted(lines.length, 'matching line')}>
      <Terminal text={lines.join('\n')} marked={text} />
    </pre>
  );
}

function Tail({ attempt }: { attempt: Attempt }) {
  const { log, error, showEarlier } = useTail(attempt);
  const action = useAction();
  const element = useRef<HTMLPreElement>(null);
  const fromBottom = useRef(0);
  const [start, end] = [log?.start, log?.end];
  // Earlier text must not move what is being read, and later text only a view that is at the end.
  useLayoutEffect(() => scrollUp(element.current, fromBottom.current), [start]);
  useLayoutEffect(
    () => (fromBottom.current < 20 ? scrollUp(element.current, 0) : undefined),
    [end]
  );
  if (!log) return <Pending query={{ error }} />;
  if (!log.size && !log.live) return <Empty title="This attempt wrote nothing" />;
  const remember = ({ scrollHeight, scrollTop, clientHeight }: HTMLElement) => {
    fromBottom.current = scrollHeight - scrollTop - clientHeight;
  };
  return (
    <>
      <Problem text={error} />
      <ActionProblem action={action} />
      <pre
        class="nbf-log"
        ref={element}
        tabIndex={0}
        aria-label="Log"
        onScroll={event => remember(event.currentTarget)}
      >
        {log.start > 0 && (
          <button disabled={action.busy} onClick={() => action.run(showEarlier)}>
            Show earlier lines ({counted(log.start, 'byte')} more)
          </button>
        )}
        <Terminal text={log.text} />
      </pre>
    </>
  );
}

function scrollUp(element: HTMLElement | null, pixels: number): void {
  if (element) element.scrollTop = element.scrollHeight - element.clientHeight - pixels;
}

/** The end of a log, which grows as the task writes. `attempt` must not change. */
function useTail(first: Attempt) {
  const { transport } = useHost();
  const [attempt] = useState(first);
  const held = useRef<LogChunk>();
  const [state, setState] = useState<{ log?: LogChunk; error?: string }>({});
  useLayoutEffect(() => {
    const read = (start?: number) =>
      transport.call('tasks.log', { ...attempt, position: start, size: CHUNK_BYTES });
    return watch(transport, 'tasks.log', async () => {
      try {
        let log = await read(held.current?.end);
        const old = held.current;
        if (old && log.end > old.end) {
          const isBehind =
            log.size - log.start > CHUNK_BYTES || log.end - old.start > MOST_FOLLOWED_BYTES;
          log = isBehind ? await read() : { ...log, start: old.start, text: old.text + log.text };
        } else if (old) log = { ...old, live: log.live };
        setState({ log: (held.current = log) });
      } catch (error) {
        setState({ log: held.current, error: messageOf(error) });
      }
    });
  }, [transport, attempt]);
  const showEarlier = async () => {
    const end = held.current!.start;
    const start = Math.max(0, end - CHUNK_BYTES);
    const earlier = await transport.call('tasks.log', {
      ...attempt,
      position: start,
      size: end - start
    });
    const old = held.current!;
    if (old.start !== end) return;
    setState({
      log: (held.current = { ...old, start: earlier.start, text: earlier.text + old.text })
    });
  };
  return { ...state, showEarlier };
}
