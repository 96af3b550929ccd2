export const REPEATS = {
  minutes: 'Every few minutes',
  hourly: 'Every hour',
  daily: 'Every day',
  weekdays: 'Monday to Friday',
  weekly: 'Every week',
  monthly: 'Every month',
  custom: 'Custom'
};

/** A schedule as the form's controls hold it. */
export interface Timing {
  repeat: string;
  time: string;
  minute: string;
  every: string;
  weekday: string;
  day: string;
  custom: string;
}

export const DAILY: Timing = {
  repeat: 'daily',
  time: '08:00',
  minute: '0',
  every: '15',
  weekday: '1',
  day: '1',
  custom: '0 8 * * *'
};

export function toCron({ repeat, time, minute, every, weekday, day, custom }: Timing): string {
  const at = (time || '00:00').split(':').map(Number).reverse().join(' ');
  const lines: Record<string, string> = {
    minutes: every === '1' ? '* * * * *' : `*/${every} * * * *`,
    hourly: `${minute} * * * *`,
    daily: `${at} * * *`,
    weekdays: `${at} * * 1-5`,
    weekly: `${at} * * ${weekday}`,
    monthly: `${at} ${day} * *`
  };
  return lines[repeat] ?? custom.trim();
}

export const MINUTE_STEPS = ['1', '5', '10', '15', '20', '30'];

/** The preset that gives exactly this schedule, or else the custom one. */
export function fromCron(schedule: string): Timing {
  const [minute = '', hour = '', day = '', , weekday = ''] = schedule.split(' ');
  const known = (text: string, pattern: RegExp, otherwise: string) =>
    pattern.test(text) ? text : otherwise;
  const guess: Timing = {
    repeat: 'custom',
    time: known(`${hour.padStart(2, '0')}:${minute.padStart(2, '0')}`, /^\d\d:\d\d$/, DAILY.time),
    minute: known(minute, /^\d+$/, DAILY.minute),
    every: MINUTE_STEPS.find(step => minute === (step === '1' ? '*' : `*/${step}`)) ?? DAILY.every,
    weekday: known(weekday, /^[0-6]$/, DAILY.weekday),
    day: known(day, /^(1?\d|2[0-8]|L)$/, DAILY.day),
    custom: schedule
  };
  return (
    Object.keys(REPEATS)
      .map(repeat => ({ ...guess, repeat }))
      .find(each => toCron(each) === schedule) ?? guess
  );
}
