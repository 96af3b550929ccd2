import type { Topic } from '../api/operations';
import { Listeners, type Transport } from '../api/transport';

/** The part of anywidget's model that is used here. */
export interface Model {
  get<T>(name: string): T;
  send(message: unknown): void;
  on(event: string, callback: (message: Message) => void): void;
  off(event: string, callback: (message: Message) => void): void;
}

interface Message {
  id?: string;
  result?: string;
  error?: string;
  topics?: Topic[];
}

/** Calls and changes over the widget's comm, until `signal` ends it. */
export function commTransport(model: Model, signal: AbortSignal): Transport {
  const listeners = new Listeners();
  const waiting = new Map<string | undefined, (message: Message) => void>();
  const receive = (message: Message) => {
    if (message.topics) listeners.tell(message.topics);
    waiting.get(message.id)?.(message);
    waiting.delete(message.id);
  };
  model.on('msg:custom', receive);
  signal.addEventListener('abort', () => model.off('msg:custom', receive));
  return {
    subscribe: listeners.subscribe,
    call: (method, args) =>
      new Promise((resolve, reject) => {
        // Every view of the widget hears every answer.
        const id = Math.random().toString(36);
        waiting.set(id, ({ result, error }) =>
          error ? reject(new Error(error)) : resolve(JSON.parse(result!))
        );
        model.send({ id, method, args });
      })
  };
}
