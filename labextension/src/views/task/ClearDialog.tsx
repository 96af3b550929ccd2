import { useState } from 'preact/hooks';
import type { TaskRef } from '../../api/operations';
import { counted } from '../format';
import { useQuery } from '../hooks';
import { useHost } from '../host';
import { Dialog, type Closable } from '../parts/Dialog';
import { Check } from '../parts/Fields';
import { Pending } from '../parts/Notices';
import { Sign } from '../parts/State';

const MOST_LISTED = 200;

export function ClearDialog({ where, onClose }: Closable & { where: TaskRef }) {
  const { transport } = useHost();
  const [downstream, setDownstream] = useState(true);
  const { task_id, ...run } = where;
  const args = { ...run, task_ids: [task_id], downstream };
  const preview = useQuery('tasks.clear', { ...args, preview: true });
  return (
    <Dialog
      title={`Clear ${task_id}`}
      verb="Clear"
      disabled={!preview.data}
      onSubmit={() => transport.call('tasks.clear', args)}
      onClose={onClose}
    >
      <Check label="And the tasks downstream" value={downstream} onChange={setDownstream} />
      {preview.data ? (
        <>
          <p>{counted(preview.data.length, 'task')} will run again, on the file as it is now:</p>
          <ul class="nbf-listing">
            {preview.data.slice(0, MOST_LISTED).map((task, index) => (
              <li key={index}>
                <Sign state={task.state} /> {task.task_id}
                {task.map_index >= 0 && ` [${task.map_index}]`}
              </li>
            ))}
          </ul>
        </>
      ) : (
        <Pending query={preview} />
      )}
    </Dialog>
  );
}
