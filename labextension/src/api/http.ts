import { Listeners, type Transport } from './transport';

/** How a host reaches its server, with that host's own way of logging in. */
export interface Wire {
  post(method: string, body: string): Promise<Response>;
  connect(): WebSocket;
}

const RETRY_MS = { first: 500, longest: 10_000 };

export async function answerOf<T>(request: Promise<Response>): Promise<T> {
  const response = await request.catch(() => {
    throw new Error("The server can't be reached. Check that it is still running.");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  throw new Error(answer?.message ?? `The server answered with status ${response.status}.`);
}

/** Calls go by POST, and changes come over a websocket that reconnects. */
export function httpTransport(wire: Wire): Transport {
  const listeners = new Listeners();
  let delay = RETRY_MS.first;
  const connect = () => {
    const socket = wire.connect();
    socket.onopen = () => (delay = RETRY_MS.first);
    socket.onmessage = event => listeners.tell(JSON.parse(event.data));
    socket.onclose = () => {
      if (delay === RETRY_MS.first) listeners.tell(['processes']);
      setTimeout(connect, delay);
      delay = Math.min(delay * 2, RETRY_MS.longest);
    };
  };
  connect();
  return {
    call: (method, args) => answerOf(wire.post(method, JSON.stringify(args))),
    subscribe: listeners.subscribe
  };
}
