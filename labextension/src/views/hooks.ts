import type { RefObject } from 'preact';
import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import type { Arguments, Method, Result } from '../api/operations';
import { messageOf, watch } from '../api/transport';
import { useHost } from './host';

export interface Query<T> {
  data?: T;
  error?: string;
  /** The result for earlier arguments, to show while this one loads. */
  previous?: T;
}

/** An operation's result, kept up to date. Null arguments ask for nothing. */
export function useQuery<M extends Method>(method: M, args: Arguments<M> | null): Query<Result<M>> {
  const { transport } = useHost();
  const key = JSON.stringify(args);
  const [last, setLast] = useState<Query<Result<M>> & { key?: string }>({});
  useLayoutEffect(() => {
    if (key === 'null') return;
    let wanted = true;
    const stop = watch(transport, method, () =>
      transport.call(method, JSON.parse(key)).then(
        data => void (wanted && setLast({ key, data })),
        error => void (wanted && setLast({ key, error: messageOf(error) }))
      )
    );
    return () => {
      wanted = false;
      stop();
    };
  }, [transport, method, key]);
  return last.key === key ? last : { previous: last.data };
}

export interface Action {
  run(work: () => Promise<unknown>): Promise<void>;
  busy: boolean;
  error?: string;
  dismiss(): void;
}

/** Work that the user starts, and why it failed. */
export function useAction(): Action {
  const [state, setState] = useState<{ busy: boolean; error?: string }>({ busy: false });
  const dismiss = () => setState({ busy: false });
  const run = async (work: () => Promise<unknown>) => {
    setState({ busy: true });
    try {
      await work();
      dismiss();
    } catch (error) {
      setState({ busy: false, error: messageOf(error) });
    }
  };
  return { ...state, run, dismiss };
}

export interface Bound<T> {
  value: T;
  onChange(value: T): void;
}

export type Bind<T> = <K extends keyof T>(name: K) => Bound<T[K]>;

/** A form's values, and the properties that bind a field to one of them. */
export function useForm<T extends object>(initial: T | (() => T)) {
  const [values, setValues] = useState(initial);
  const bind: Bind<T> = name => ({
    value: values[name],
    onChange: value => setValues(old => ({ ...old, [name]: value }))
  });
  return [values, bind] as const;
}

/** The time, which moves on while `ticking`, for the duration of something that still runs. */
export function useNow(ticking: boolean): number {
  const [, tick] = useState(0);
  useEffect(() => {
    if (!ticking) return;
    const timer = setInterval(() => tick(count => count + 1), 1000);
    return () => clearInterval(timer);
  }, [ticking]);
  return Date.now();
}

/** The rows, each `height` high, that are in sight in a scrolling element, and a few more. */
export function useRowsInSight(scroller: RefObject<HTMLElement>, height: number): [number, number] {
  const margin = 8;
  const [first, setFirst] = useState(0);
  const [count, setCount] = useState(40);
  useLayoutEffect(() => {
    const element = scroller.current!;
    const measure = () => {
      setFirst(Math.max(0, Math.floor(element.scrollTop / height) - margin));
      setCount(Math.ceil(element.clientHeight / height) + 2 * margin);
    };
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    element.addEventListener('scroll', measure);
    return () => {
      observer.disconnect();
      element.removeEventListener('scroll', measure);
    };
  }, [scroller, height]);
  return [first, first + count];
}

/** `value`, once typing has paused. */
export function useSettled<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), 200);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
