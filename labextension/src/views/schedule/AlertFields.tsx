import { ConnectionEditor } from '../admin/ConnectionEditor';
import { useQuery, useSettled, type Bind } from '../hooks';
import { DialogButton } from '../parts/DialogButton';
import { Check, Checks, Input } from '../parts/Fields';
import { namesIn, type Options } from './settings';

const EVENTS: [string, string][] = [
  ['failure', 'On failure'],
  ['success', 'On success, with the report'],
  ['deadline', 'When late']
];

/** The rest of an alert's settings, once it has someone to go to. */
export function AlertFields({ options, bind }: { options: Options; bind: Bind<Options> }) {
  const targets = namesIn(useSettled(options.alert));
  const missing = useQuery('schedules.missing_connections', { targets });
  return (
    <>
      {(missing.data ?? missing.previous)?.map(draft => (
        <div key={draft.conn_id} class="nbf-notice" role="status">
          <span class="nbf-grow">
            Alerts can't be sent until there is a connection called {draft.conn_id}.
          </span>
          <DialogButton
            label="Add it…"
            dialog={onClose => <ConnectionEditor draft={draft} onClose={onClose} />}
          />
        </div>
      ))}
      <Checks label="When to alert" options={EVENTS} {...bind('alert_on')} />
      {options.alert_on.includes('success') && (
        <Check label="Show the cells' code in the report" {...bind('report_code')} />
      )}
      {options.alert_on.includes('deadline') && (
        <Input
          label="Late if not done within"
          required
          placeholder="30m"
          hint="Of when it was due, such as 30m or 2h"
          {...bind('deadline')}
        />
      )}
    </>
  );
}
