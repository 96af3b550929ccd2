import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Outline, Schedule } from '../../api/types';
import { asText, browserZone, moment } from '../format';
import { useForm, useQuery, useSettled } from '../hooks';
import { useHost } from '../host';
import { Dialog, type Closable } from '../parts/Dialog';
import { Check, Choice, Input } from '../parts/Fields';
import { Problem } from '../parts/Notices';
import { ParamFields } from '../parts/ParamFields';
import { AlertFields } from './AlertFields';
import { DAILY, fromCron, toCron } from './cron';
import { optionsOf, settingsOf } from './settings';
import { TimingFields } from './TimingFields';

const ZONES = ['UTC', ...Intl.supportedValuesOf('timeZone')];

interface Props extends Closable {
  notebook: string;
  outline: Outline;
  schedules: Schedule[];
  dag_id?: string;
  onSaved(schedule: Schedule): void;
}

export function ScheduleDialog(props: Props) {
  const { schedules } = props;
  const [chosen, setChosen] = useState(
    (schedules.find(each => each.dag_id === props.dag_id) ?? schedules[0])?.dag_id ?? ''
  );
  const options = schedules.map(({ dag_id }): [string, string] => [dag_id, dag_id]);
  return (
    <Form {...props} key={chosen} saved={schedules.find(each => each.dag_id === chosen)}>
      {schedules.length > 0 && (
        <Choice
          label="Schedule"
          options={[...options, ['', 'Add another…']]}
          value={chosen}
          onChange={setChosen}
        />
      )}
    </Form>
  );
}

function Form({
  notebook,
  outline,
  schedules,
  saved,
  onSaved,
  onClose,
  children
}: Props & { saved?: Schedule; children: ComponentChildren }) {
  const { transport } = useHost();
  const own = outline.spec?.schedule?.text ? outline.spec.schedule : undefined;
  const line = saved?.settings.schedule ?? own?.text;
  const [when, bindWhen] = useForm({
    name: '',
    timing: line ? fromCron(asText(line)) : DAILY,
    timezone: asText(saved?.settings.timezone ?? own?.timezone ?? browserZone())
  });
  const [options, bind] = useForm(() => optionsOf(saved?.settings ?? {}));
  const [schedule, timezone] = [toCron(when.timing), when.timezone.trim()];
  const params = outline.spec?.params ?? [];

  const save = async () => {
    const dag_id = saved?.dag_id ?? (when.name.trim() || undefined);
    if (!saved && schedules.some(each => each.dag_id === dag_id))
      throw new Error(`There is a schedule called ${dag_id} already.`);
    const { settings, params: given } = settingsOf(options, saved?.settings ?? {});
    // A parameter that the notebook no longer has can't be seen here, so it can't stay.
    const known = Object.fromEntries(
      Object.entries(given).filter(([name]) => params.some(each => each.name === name))
    );
    onSaved(
      await transport.call('schedules.save', {
        notebook,
        dag_id,
        schedule,
        timezone,
        settings,
        params: known,
        unpause: !saved
      })
    );
  };
  return (
    <Dialog
      wide
      title={`Schedule ${notebook.split('/').at(-1)}`}
      verb={saved ? 'Save' : 'Schedule'}
      disabled={!outline.spec}
      onSubmit={save}
      onClose={onClose}
      otherButtons={action =>
        saved && (
          <button
            type="button"
            title="Its history stays"
            onClick={() =>
              action.run(() =>
                transport.call('schedules.remove', { dag_id: saved.dag_id }).then(onClose)
              )
            }
          >
            Remove schedule
          </button>
        )
      }
    >
      <Problem text={outline.errors[0]?.message} />
      <div class="nbf-halves">
        <div class="nbf-columns">
          {children}
          <TimingFields {...bindWhen('timing')} />
          <Input label="Time zone" required suggestions={ZONES} {...bindWhen('timezone')} />
          <Input label="Retries of a failed task" type="number" min={0} {...bind('retries')} />
          {!saved && (
            <Input
              label="Name"
              required={schedules.length > 0}
              placeholder={schedules.length ? '' : outline.spec?.dag_id}
              {...bindWhen('name')}
            />
          )}
        </div>
        <NextRuns schedule={useSettled(schedule)} timezone={useSettled(timezone)} />
      </div>
      {params.length > 0 ? (
        <section>
          <h3>
            Parameters <small class="nbf-faint">{'{{ ds }}'} stands for each run's date</small>
          </h3>
          <ParamFields
            templates
            params={params}
            presets={outline.spec?.preset_params}
            {...bind('params')}
          />
        </section>
      ) : (
        <p class="nbf-faint">
          To give each run its date or other values, right-click the cell that sets them and choose
          Use Cell as Parameters.
        </p>
      )}
      <h3>Alerts and history</h3>
      <div class="nbf-halves">
        <Input
          label="Send alerts to"
          placeholder="Nobody"
          hint="A mail address, slack:#channel or a webhook's URL"
          {...bind('alert')}
        />
        <Input
          label="Delete runs after, in days"
          placeholder="Never"
          hint="With their logs and notebooks"
          {...bind('keep_days')}
        />
      </div>
      {options.alert.trim() && <AlertFields options={options} bind={bind} />}
      <Check label="Catch up on every missed run, not just the latest" {...bind('catchup')} />
      {options.catchup && (
        <Input
          label="Starting from"
          type="date"
          hint="Leave it empty to start now."
          {...bind('start_date')}
        />
      )}
    </Dialog>
  );
}

function NextRuns({ schedule, timezone }: { schedule: string; timezone: string }) {
  const { data, previous, error } = useQuery('schedules.preview', { schedule, timezone });
  if (error) return <Problem text={error} />;
  return (
    <div class="nbf-next" role="status">
      <strong>{(data ?? previous)?.words.replace(` (${timezone})`, '')}</strong>
      <ol aria-label="Next runs">
        {(data ?? previous)?.runs.map(({ run_after }) => (
          <li key={run_after}>{moment(run_after, timezone)}</li>
        ))}
      </ol>
    </div>
  );
}
