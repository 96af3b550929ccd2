import type { Bound } from '../hooks';
import { Choice, Input } from '../parts/Fields';
import { MINUTE_STEPS, REPEATS, toCron, type Timing } from './cron';

type Options = [string, string][];

const WEEKDAYS: Options = [
  'Monday',
  'Tuesday',
  'Wednesday',
  'Thursday',
  'Friday',
  'Saturday',
  'Sunday'
].map((name, index) => [String((index + 1) % 7), name]);
// The days after the 28th would pass over some months.
const DAYS: Options = [
  ...Array.from({ length: 28 }, (_, index): Options[0] => [`${index + 1}`, `${index + 1}`]),
  ['L', 'The last']
];

export function TimingFields({ value, onChange }: Bound<Timing>) {
  const bind = (name: keyof Timing) => ({
    value: value[name],
    onChange: (text: string) => onChange({ ...value, [name]: text })
  });
  const { repeat } = value;
  return (
    <>
      <Choice
        label="Repeat"
        options={Object.entries(REPEATS)}
        value={repeat}
        onChange={repeat => onChange({ ...value, repeat, custom: toCron(value) })}
      />
      {repeat === 'minutes' && (
        <Choice
          label="Minutes apart"
          options={MINUTE_STEPS.map(step => [step, step])}
          {...bind('every')}
        />
      )}
      {repeat === 'hourly' && (
        <Input
          label="Minutes past the hour"
          type="number"
          required
          min={0}
          max={59}
          {...bind('minute')}
        />
      )}
      {repeat === 'weekly' && <Choice label="On" options={WEEKDAYS} {...bind('weekday')} />}
      {repeat === 'monthly' && <Choice label="On day" options={DAYS} {...bind('day')} />}
      {['daily', 'weekdays', 'weekly', 'monthly'].includes(repeat) && (
        <Input label="At" type="time" required {...bind('time')} />
      )}
      {repeat === 'custom' && <Input label="Cron line" required {...bind('custom')} />}
    </>
  );
}
