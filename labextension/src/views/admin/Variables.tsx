import type { Variable } from '../../api/types';
import { shortened } from '../format';
import { useForm, useQuery } from '../hooks';
import { useHost } from '../host';
import { Dialog } from '../parts/Dialog';
import { Input, TextArea } from '../parts/Fields';
import { Records, type Editing } from './Records';

export function Variables() {
  const { transport } = useHost();
  return (
    <Records
      noun="variable"
      purpose="A variable is a setting that any DAG can read, as Variable.get('name') or {{ var.value.name }}."
      query={useQuery('variables.list', {})}
      columns={['Key', 'Value', 'Description']}
      nameOf={({ key }) => key}
      cells={({ value, description }) => [
        value === null ? <em class="nbf-faint">secret</em> : <code>{shortened(value, 200)}</code>,
        description
      ]}
      editor={editing => <Editor {...editing} />}
      remove={key => transport.call('variables.delete', { key })}
    />
  );
}

function Editor({ record, checkName, onClose }: Editing<Variable>) {
  const { transport } = useHost();
  const [form, bind] = useForm({
    key: record?.key ?? '',
    value: record?.value ?? '',
    description: record?.description ?? ''
  });
  const isHidden = record?.value === null;
  const save = async () => {
    const key = form.key.trim();
    checkName(key);
    const value = isHidden && !form.value ? null : form.value;
    await transport.call('variables.set', { key, value, description: form.description });
  };
  return (
    <Dialog
      title={record ? `Edit ${record.key}` : 'Add a variable'}
      verb="Save"
      onSubmit={save}
      onClose={onClose}
    >
      <Input
        label="Key"
        required
        disabled={!!record}
        hint="A key with a word such as password, secret or token in it makes the value a secret."
        {...bind('key')}
      />
      <TextArea
        label="Value"
        hint={isHidden ? 'A secret is never shown. Leave this empty to keep it.' : ''}
        {...bind('value')}
      />
      <Input label="Description" {...bind('description')} />
    </Dialog>
  );
}
