/** Between a `.dag.toml` and the form. Whatever the user leaves alone stays as it was written. */
import type { Json } from '../../api/types';
import { asText } from '../format';
import type { Overrides } from '../parts/ParamFields';

type Settings = Record<string, Json>;

export interface Options {
  retries: string;
  catchup: boolean;
  start_date: string;
  alert: string;
  alert_on: string[];
  report_code: boolean;
  deadline: string;
  keep_days: string;
  params: Overrides;
}

export function optionsOf(settings: Settings): Options {
  const text = (key: string) => asText(settings[key] ?? '');
  const list = (value: Json) => [value ?? []].flat();
  const addresses = list(settings.alert).map(each => (each as { to?: string }).to ?? each);
  const events = list(settings.alert_on ?? (settings.deadline ? 'failure,deadline' : 'failure'));
  return {
    retries: text('retries') || '0',
    catchup: /^(true|yes|on|1)$/i.test(text('catchup')),
    start_date: text('start_date').slice(0, 10),
    alert: addresses.join(', '),
    alert_on: namesIn(events.join().toLowerCase()),
    report_code: !/^(false|no|off|0)$/i.test(text('report_code')),
    deadline: text('deadline'),
    keep_days: text('keep_days'),
    params: Object.fromEntries(
      Object.entries(settings.params ?? {}).map(([name, value]) => [name, asText(value)])
    )
  };
}

/** The keys that the user changed, with null for one to remove, and all of the parameters. */
export function settingsOf(
  options: Options,
  saved: Settings
): { settings: Settings; params: Settings } {
  const before = optionsOf(saved);
  const { params, ...others } = options;
  const typed: Settings = {
    ...others,
    retries: Number(options.retries),
    start_date: options.start_date || null,
    alert:
      namesIn(options.alert).length > 1 ? namesIn(options.alert) : options.alert.trim() || null,
    deadline: options.deadline.trim() || null,
    keep_days: Number(options.keep_days) || options.keep_days.trim() || null
  };
  const changed = (Object.keys(others) as (keyof typeof others)[]).filter(
    key => String(options[key]) !== String(before[key])
  );
  const settings = Object.fromEntries(changed.map(key => [key, typed[key]]));
  const kept = (name: string) =>
    params[name] === before.params[name] ? (saved.params as Settings)[name] : params[name];
  return {
    settings,
    params: Object.fromEntries(Object.keys(params).map(name => [name, kept(name)]))
  };
}

export function namesIn(text: string): string[] {
  return text
    .split(',')
    .map(each => each.trim())
    .filter(Boolean);
}
