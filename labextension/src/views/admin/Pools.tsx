import type { Pool } from '../../api/types';
import { useForm, useQuery } from '../hooks';
import { useHost } from '../host';
import { Dialog } from '../parts/Dialog';
import { Input } from '../parts/Fields';
import { Records, type Editing } from './Records';

export function Pools() {
  const { transport } = useHost();
  return (
    <Records
      noun="pool"
      purpose="A pool limits how many tasks use something at once. A task joins one with the tag pool:NAME."
      query={useQuery('pools.list', {})}
      columns={['Name', 'Slots in use', 'Description']}
      nameOf={({ name }) => name}
      cells={({ used, slots, description }) => [
        slots < 0 ? `${used}, with no limit` : `${used} of ${slots}`,
        description
      ]}
      editor={editing => <Editor {...editing} />}
      permanent="default_pool"
      remove={name => transport.call('pools.delete', { name })}
    />
  );
}

function Editor({ record, checkName, onClose }: Editing<Pool>) {
  const { transport } = useHost();
  const [form, bind] = useForm({
    name: record?.name ?? '',
    slots: String(record?.slots ?? 1),
    description: record?.description ?? ''
  });
  const save = async () => {
    const name = form.name.trim();
    checkName(name);
    await transport.call('pools.set', { ...form, name, slots: Number(form.slots) });
  };
  return (
    <Dialog
      title={record ? `Edit ${record.name}` : 'Add a pool'}
      verb="Save"
      onSubmit={save}
      onClose={onClose}
    >
      <Input label="Name" required disabled={!!record} {...bind('name')} />
      <Input
        label="Slots"
        type="number"
        required
        min={-1}
        hint="-1 means no limit."
        {...bind('slots')}
      />
      <Input label="Description" {...bind('description')} />
    </Dialog>
  );
}
