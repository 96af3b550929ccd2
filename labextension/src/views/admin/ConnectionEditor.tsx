import type { Connection } from '../../api/types';
import { useForm, useQuery } from '../hooks';
import { useHost } from '../host';
import { Dialog } from '../parts/Dialog';
import { Input, TextArea } from '../parts/Fields';
import type { Editing } from './Records';

type Hints = Partial<Record<'host' | 'port' | 'login' | 'password' | 'extra', string>>;

const AWS = {
  login: 'The access key id',
  password: 'The secret access key',
  extra: '{"region_name": "eu-west-1"}'
};
const HTTP = { host: 'Such as https://api.example.com', extra: '{"X-Api-Key": "…"}' };
const SSH = { extra: '{"key_file": "~/.ssh/id_ed25519"}' };

/** Where a system's fields don't mean what their names say. `extra` is an example. */
const HINTS: Record<string, Hints> = {
  aws: AWS,
  s3: AWS,
  http: HTTP,
  https: HTTP,
  ssh: SSH,
  sftp: SSH,
  google_cloud_platform: { extra: '{"project": "my-project", "key_path": "key.json"}' },
  postgres: { extra: '{"sslmode": "require"}' },
  slack: { password: "The bot's token" },
  slackwebhook: { password: "The webhook's URL" },
  smtp: { port: 'Usually 465 or 587', extra: '{"from_email": "reports@example.com"}' },
  sqlite: { host: "The file, from the project's folder" }
};

interface Props extends Omit<Editing<Connection>, 'checkName'> {
  checkName?(name: string): void;
  /** What a new connection starts with. */
  draft?: Partial<Connection>;
}

export function ConnectionEditor({ record, draft, checkName, onClose }: Props) {
  const { transport } = useHost();
  const types = useQuery('connections.types', {}).data;
  const text = (name: keyof Connection) => String((record ?? draft)?.[name] ?? '');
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
  const hints = HINTS[form.conn_type.trim().toLowerCase()] ?? {};
  const save = async () => {
    const orNull = (name: keyof typeof form) => form[name].trim() || null;
    checkName?.(form.conn_id.trim());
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
        <Input
          label="Type"
          required
          placeholder="postgres, smtp, aws…"
          suggestions={types}
          {...bind('conn_type')}
        />
        <Input label="Host" hint={hints.host} {...bind('host')} />
        <Input label="Port" hint={hints.port} type="number" min={1} max={65535} {...bind('port')} />
        <Input label="Login" hint={hints.login} {...bind('login')} />
        <Input
          label="Password"
          hint={hints.password}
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
        placeholder={hints.extra}
        hint={record?.extra ? 'A secret shown as *** stays as it is.' : ''}
        {...bind('extra')}
      />
    </Dialog>
  );
}
