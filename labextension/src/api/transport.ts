import { TOPICS, type Arguments, type Method, type Result, type Topic } from './operations';

export type Listener = (topics: Topic[]) => void;

/** All that the views know of a server. A call that fails rejects with a message for the user. */
export interface Transport {
  call<M extends Method>(method: M, args: Arguments<M>): Promise<Result<M>>;
  /** Returns the function that ends the subscription. */
  subscribe(listener: Listener): () => void;
}

export class Listeners {
  private readonly all = new Set<Listener>();

  subscribe = (listener: Listener): (() => void) => {
    this.all.add(listener);
    return () => void this.all.delete(listener);
  };

  tell(topics: Topic[]): void {
    [...this.all].forEach(listener => listener(topics));
  }
}

const LONGEST_REST_MS = 2000;

/**
 * Runs `refresh` now, and again after each change that can affect `method`, until it is stopped.
 * It rests as long as it worked, so a storm of changes can't keep the server busy.
 */
export function watch(
  transport: Transport,
  method: Method,
  refresh: () => Promise<void>
): () => void {
  const wanted: Topic[] | undefined = TOPICS[method]?.concat('all');
  let busy = false;
  let stale = false;
  const run = async () => {
    stale = true;
    if (busy) return;
    busy = true;
    while (stale) {
      stale = false;
      const began = performance.now();
      await refresh();
      const rest = Math.min(performance.now() - began, LONGEST_REST_MS);
      await new Promise(resolve => setTimeout(resolve, rest));
    }
    busy = false;
  };
  const unsubscribe = transport.subscribe(topics => {
    if (topics.some(topic => wanted?.includes(topic))) void run();
  });
  void run();
  return () => {
    stale = false;
    unsubscribe();
  };
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
