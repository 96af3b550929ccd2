import type { DagDetail, Run } from '../../api/types';
import { typingZone } from '../format';
import { useForm } from '../hooks';
import { useHost } from '../host';
import { Dialog, type Closable } from '../parts/Dialog';
import { Input, TextArea } from '../parts/Fields';
import { ParamFields, type Overrides } from '../parts/ParamFields';

export function TriggerDialog({
  dag,
  onRun,
  onClose
}: Closable & { dag: DagDetail; onRun(run: Run): void }) {
  const { transport } = useHost();
  const { dag_id, kind } = dag.summary;
  const [form, bind] = useForm({ params: {} as Overrides, date: '', conf: '' });
  const trigger = async () => {
    const { params, date, conf } = form;
    onRun(
      await transport.call('runs.trigger', {
        dag_id,
        params,
        date: date || undefined,
        conf: parsed(conf)
      })
    );
  };
  return (
    <Dialog title={`Trigger ${dag_id}`} verb="Trigger" onSubmit={trigger} onClose={onClose}>
      {dag.spec.params && (
        <ParamFields
          params={dag.spec.params}
          presets={dag.spec.preset_params}
          {...bind('params')}
        />
      )}
      <Input
        label="Date of the run"
        type="datetime-local"
        hint={`In ${typingZone(dag.summary)}. Empty means now.`}
        {...bind('date')}
      />
      {kind === 'python' && (
        <TextArea label="Further conf, as JSON" placeholder='{"region": "EU"}' {...bind('conf')} />
      )}
    </Dialog>
  );
}

function parsed(conf: string): unknown {
  try {
    return conf.trim() ? JSON.parse(conf) : undefined;
  } catch {
    throw new Error('The conf must be a JSON object, such as {"region": "EU"}.');
  }
}
