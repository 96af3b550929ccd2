import { Notification } from '@jupyterlab/apputils';
import type { ICellModel } from '@jupyterlab/cells';
import { counted } from '../../views/format';
import { useForm } from '../../views/hooks';
import { Dialog, type Closable } from '../../views/parts/Dialog';
import { Checks, Choice, Input } from '../../views/parts/Fields';
import { suggestedName, tasksByHeading } from './naming';
import type { LiveOutline } from './outline';
import {
  followRename,
  holdsParameters,
  readTask,
  writeParameters,
  writeTask,
  type TaskMarks
} from './tags';

const NAME = /^[\p{L}\p{N}_][\p{L}\p{N}_.-]{0,199}$/u;
const ORDERS: [string, string][] = [
  ['above', 'Every task above'],
  ['chosen', 'Only the tasks that I choose']
];
const PLAIN = { after: null, retries: '', timeout: '' };

/** One step, for Lab's Undo Cell Operation. */
function change(outline: LiveOutline, edit: () => void): void {
  const notebook = outline.panel.model!.sharedModel;
  (notebook as { undoManager?: { stopCapturing(): void } }).undoManager?.stopCapturing();
  notebook.transact(edit);
  void outline.refresh();
}

export function TaskEditor({
  outline,
  cell,
  onClose
}: Closable & { outline: LiveOutline; cell: ICellModel }) {
  const { cells, planned, graph } = outline;
  // A bare `task` tag has the name that the server gave it.
  const nameOf = (each: ICellModel) =>
    readTask(each)?.name ||
    graph?.nodes.find(node => planned[node.cells[0]] === each)?.task_id ||
    '';
  const namesOf = (some: ICellModel[]) =>
    some
      .filter(each => each !== cell && readTask(each))
      .map(nameOf)
      .filter(Boolean);
  const old = readTask(cell);
  const [form, bind] = useForm(() => ({
    ...(old ?? PLAIN),
    name: (old && nameOf(cell)) || suggestedName(cells, cell),
    order: old?.after ? 'chosen' : 'above',
    after: old?.after ?? []
  }));
  const above = [
    ...new Set([...namesOf(cells.slice(0, cells.indexOf(cell))), ...(old?.after ?? [])])
  ];

  const write = (task: TaskMarks | null) =>
    change(outline, () => {
      if (old && nameOf(cell) !== task?.name) followRename(cells, nameOf(cell), task?.name ?? null);
      writeTask(cell, task);
    });
  const save = async () => {
    const name = form.name.trim().replace(/\s+/g, '_');
    if (!NAME.test(name))
      throw new Error("A task's name has only letters, digits, '_', '-' and '.'.");
    if (namesOf(cells).includes(name)) throw new Error(`Another task is called ${name}.`);
    write({ ...form, name, after: form.order === 'chosen' ? form.after : null });
  };
  const remove = () => {
    write(null);
    onClose();
  };
  const toggle = () => {
    toggleParameters(outline, cell);
    onClose();
  };
  return (
    <Dialog
      title={old ? 'Edit task' : 'Make this cell a task'}
      verb={old ? 'Save' : 'Make task'}
      onSubmit={save}
      onClose={onClose}
      otherButtons={() =>
        old ? (
          <button type="button" title="Its cells stay" onClick={remove}>
            Remove task
          </button>
        ) : (
          <button
            type="button"
            title="A run or a schedule can override the variables of the parameters cell"
            onClick={toggle}
          >
            {holdsParameters(cell) ? 'Stop using as parameters' : 'Use as parameters'}
          </button>
        )
      }
    >
      <Input
        label="Name"
        required
        hint="The task takes in the cells below, up to the next task."
        {...bind('name')}
      />
      {above.length > 0 && <Choice label="Runs after" options={ORDERS} {...bind('order')} />}
      {form.order === 'chosen' && (
        <Checks
          label="Tasks to wait for"
          options={above.map(name => [name, name])}
          {...bind('after')}
        />
      )}
      <div class="nbf-columns">
        <Input
          label="Retries"
          type="number"
          min={0}
          placeholder="As the schedule says"
          {...bind('retries')}
        />
        <Input
          label="Timeout"
          placeholder="None"
          hint="Such as 90s, 5m or 2h"
          {...bind('timeout')}
        />
      </div>
    </Dialog>
  );
}

/** A notebook has one parameters cell, so the tag moves from wherever it was. */
export function toggleParameters(outline: LiveOutline, cell: ICellModel): void {
  const chosen = holdsParameters(cell) ? null : cell;
  const touched = new Set([cell, ...outline.cells.filter(holdsParameters)]);
  change(outline, () => touched.forEach(each => writeParameters(each, each === chosen)));
}

export function makeTasksFromHeadings(outline: LiveOutline): void {
  const made = tasksByHeading(outline.cells);
  if (!made.length) {
    Notification.info('No heading has code under it that lacks a task. Add one, such as ## Load.', {
      autoClose: 8000
    });
    return;
  }
  change(outline, () => made.forEach(([cell, name]) => writeTask(cell, { ...PLAIN, name })));
  const undo = () =>
    change(outline, () => made.forEach(([cell]) => cell.isDisposed || writeTask(cell, null)));
  Notification.success(`Made ${counted(made.length, 'task')}.`, {
    autoClose: 8000,
    actions: [{ label: 'Undo', callback: undo }]
  });
}
