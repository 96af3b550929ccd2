import type { DagSummary, Json, Run } from '../api/types';

const formats = new Map<string | undefined, Intl.DateTimeFormat>();

/** Such as `Mon 4 Jan, 08:00`, in the browser's zone unless another is given. */
export function moment(iso: string | null | undefined, timeZone?: string): string {
  if (!iso) return '';
  const date = new Date(iso);
  const parts = formatIn(timeZone).formatToParts(date);
  const part = (type: string) => parts.find(each => each.type === type)?.value;
  const year = date.getFullYear() === new Date().getFullYear() ? '' : ` ${part('year')}`;
  const second = date.getSeconds() ? `:${String(date.getSeconds()).padStart(2, '0')}` : '';
  const day = `${part('weekday')} ${part('day')} ${part('month')}${year}`;
  return `${day}, ${part('hour')}:${part('minute')}${second}`;
}

function formatIn(timeZone?: string): Intl.DateTimeFormat {
  if (!formats.has(timeZone)) {
    const options = {
      weekday: 'short',
      day: 'numeric',
      month: 'short',
      year: 'numeric',
      hour: '2-digit',
      minute: '2-digit',
      hourCycle: 'h23'
    } as const;
    try {
      formats.set(timeZone, new Intl.DateTimeFormat('en', { ...options, timeZone }));
    } catch {
      // The server takes spellings of a zone that the browser doesn't.
      formats.set(timeZone, new Intl.DateTimeFormat('en', options));
    }
  }
  return formats.get(timeZone)!;
}

export function browserZone(): string {
  return Intl.DateTimeFormat().resolvedOptions().timeZone;
}

/** A date on a DAG's own calendar, where its schedule and `ds` are. Names a zone that is foreign. */
export function dated(iso: string | null | undefined, zone: string): string {
  const text = moment(iso, zone);
  return text === moment(iso) ? text : `${text} ${zone.split('/').at(-1)!.replaceAll('_', ' ')}`;
}

export function runDate(run: Run, zone: string): string {
  return dated(run.logical_date ?? run.run_after, zone);
}

/** Where the server reads a date that is typed without a zone. */
export function typingZone(dag: DagSummary): string {
  return dag.dialect === 'nbflow' ? dag.timezone : 'UTC';
}

export function secondsOf(
  span: { started_at: string | null; ended_at: string | null },
  now: number
): number {
  if (!span.started_at) return 0;
  const end = span.ended_at ? Date.parse(span.ended_at) : now;
  return Math.max(0, end - Date.parse(span.started_at)) / 1000;
}

export function duration(seconds: number): string {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  if (minutes < 60) return `${minutes} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;
}

export function asText(value: Json, indent?: number): string {
  return typeof value === 'string' ? value : JSON.stringify(value ?? null, null, indent);
}

export function shortened(text: string, most: number): string {
  return text.length > most ? `${text.slice(0, most - 1)}…` : text;
}

export function classes(...names: (string | false | null | undefined)[]): string {
  return names.filter(Boolean).join(' ');
}
