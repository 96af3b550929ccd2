import { useState } from 'preact/hooks';
import type { Connection } from '../../api/types';
import { useAction, useForm, useQuery } from '../hooks';
import { useHost } from '../host';
import { Dialog } from '../parts/Dialog';
import { Input, TextArea } from '../parts/Fields';
import { Sign } from '../parts/State';
import { Records, type Editing } from './Records';

export function Connections() {
  const { transport } = useHost();
  return (
    <Records
      noun="connection"
      purpose="A connection holds the address and login of a database or a service, encrypted, for hooks and operators to use."
      query={useQuery('connections.list', {})}
      columns={['Id', 'Type', 'Host', 'Login', 'Test']}
      nameOf={({ conn_id }) => conn_id}
      cells={each => [
        each.conn_type,
        [each.host, each.port].filter(Boolean).join(':'),
        each.login,
        <Tester key={JSON.stringify(each)} conn_id={each.conn_id} />
      ]}
      editor={editing => <Editor {...editing} />}
      remove={conn_id => transport.call('connections.delete', { conn_id })}
    />
  );
}

function Tester({ conn_id }: { conn_id: string }) {
  const { transport } = useHost();
  const action = useAction();
  const [answer, setAnswer] = useState<[boolean, string]>();
  const test = async () => {
    setAnswer(undefined);
    setAnswer(await transport.call('connections.test', { conn_id }));
  };
  const [works, message] = answer ?? [false, action.error];
  return (
    <div class="nbf-row">
      <button
        aria-label={`Test ${conn_id}`}
        disabled={action.busy}
        onClick={() => action.run(test)}
      >
        {action.busy ? 'Testing…' : 'Test'}
      </button>
      <span role="status">
        {message && (
          <>
            <Sign state={works ? 'success' : 'failed'} /> {message}
          </>
        )}
      </span>
    </div>
  );
}

function Editor({ record, checkName, onClose }: Editing<Connection>) {
  const { transport } = useHost();
  const types = useQuery('connections.types', {}).data;
  const text = (name: keyof Connection) => String(record?.[name] ?? '');
  const [form, bind] = useForm({
    conn_id: text('conn_id'),
    conn_type: text('conn_type'),
    host: text('host'),
    port: text('port'),
    schema: text('schema'),
    login: text('login'),
    password: '',
    extra: text('extra'),
    description: text('description')
  });
  const save = async () => {
    const orNull = (name: keyof typeof form) => form[name].trim() || null;
    checkName(form.conn_id.trim());
    await transport.call('connections.save', {
      connection: {
        conn_id: form.conn_id.trim(),
        conn_type: form.conn_type.trim(),
        host: orNull('host'),
        port: form.port ? Number(form.port) : null,
        schema: orNull('schema'),
        login: orNull('login'),
        password: form.password || null,
        extra: orNull('extra'),
        description: orNull('description')
      }
    });
  };
  return (
    <Dialog
      title={record ? `Edit ${record.conn_id}` : 'Add a connection'}
      verb="Save"
      onSubmit={save}
      onClose={onClose}
    >
      <div class="nbf-columns">
        <Input label="Id" required disabled={!!record} {...bind('conn_id')} />
        <Input label="Type" required suggestions={types} {...bind('conn_type')} />
        <Input label="Host" {...bind('host')} />
        <Input label="Port" type="number" min={1} max={65535} {...bind('port')} />
        <Input label="Login" {...bind('login')} />
        <Input
          label="Password"
          type="password"
          autoComplete="new-password"
          placeholder={record?.has_password ? 'Unchanged' : ''}
          {...bind('password')}
        />
        <Input label="Database or schema" {...bind('schema')} />
        <Input label="Description" {...bind('description')} />
      </div>
      <TextArea
        label="Extra, as JSON"
        hint={record?.extra ? 'A secret shown as *** stays as it is.' : ''}
        {...bind('extra')}
      />
    </Dialog>
  );
}
