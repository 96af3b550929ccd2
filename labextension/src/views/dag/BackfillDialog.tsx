import type { BackfillStep, DagDetail } from '../../api/types';
import { counted, moment, typingZone } from '../format';
import { useForm, useQuery, useSettled } from '../hooks';
import { useHost } from '../host';
import { Dialog, type Closable } from '../parts/Dialog';
import { Table } from '../parts/Facts';
import { Choice, Input } from '../parts/Fields';
import { Pending } from '../parts/Notices';
import { State } from '../parts/State';

const RERUNS: [string, string][] = [
  ['none', 'Keep them'],
  ['failed', 'Rerun the failed ones'],
  ['all', 'Rerun them all']
];
const ACTIONS = { create: 'New run', rerun: 'Runs again', keep: 'Kept' };
const MOST_LISTED = 200;

export function BackfillDialog({
  dag: { summary: dag, spec },
  onClose
}: Closable & { dag: DagDetail }) {
  const { transport } = useHost();
  const [form, bind] = useForm({ start: daysAgo(7), end: daysAgo(1), rerun: 'none' });
  const settled = useSettled(form);
  const { dag_id, timezone } = dag;
  const preview = useQuery('runs.backfill', { dag_id, ...settled, preview: true });
  const starting =
    settled === form ? preview.data?.filter(step => step.action !== 'keep').length : 0;
  return (
    <Dialog
      title={`Backfill ${dag_id}`}
      verb={starting ? `Start ${counted(starting, 'run')}` : 'Start'}
      disabled={!starting}
      onSubmit={() => transport.call('runs.backfill', { dag_id, ...form })}
      onClose={onClose}
    >
      <div class="nbf-columns">
        <Input
          label="From"
          type="date"
          required
          hint={`In ${typingZone(dag)}`}
          {...bind('start')}
        />
        <Input label="Through" type="date" required {...bind('end')} />
      </div>
      <Choice label="Dates that have a run already" options={RERUNS} {...bind('rerun')} />
      {preview.data ? (
        <Steps steps={preview.data} timezone={timezone} />
      ) : (
        <Pending query={preview} />
      )}
      {spec.alerts?.some(alert => alert.on?.includes('success')) && (
        <p class="nbf-notice">
          Each run that succeeds will send its alert, as a scheduled one does.
        </p>
      )}
    </Dialog>
  );
}

function Steps({ steps, timezone }: { steps: BackfillStep[]; timezone: string }) {
  if (!steps.length) return <p>The schedule has no runs between these dates.</p>;
  const rows = steps
    .slice(0, MOST_LISTED)
    .map(({ dates, action, state }) => [
      moment(dates.logical_date ?? dates.run_after, timezone),
      state && <State state={state} />,
      ACTIONS[action]
    ]);
  return (
    <div class="nbf-listing">
      <Table columns={['Date', 'Its run now', 'Backfill']} rows={rows} />
      {steps.length > MOST_LISTED && (
        <p>And {counted(steps.length - MOST_LISTED, 'later date')}.</p>
      )}
    </div>
  );
}

function daysAgo(days: number): string {
  const date = new Date();
  date.setDate(date.getDate() - days);
  return date.toLocaleDateString('sv'); // Swedish dates are ISO's.
}
