import { useState } from 'preact/hooks';
import type { DagSpec, Run } from '../../api/types';
import { useAction, useQuery } from '../hooks';
import { useHost } from '../host';
import { Check, Select } from '../parts/Fields';
import { ActionProblem, Empty, Pending } from '../parts/Notices';
import { isActive } from '../states';
import { useMapIndex, type ChosenIndex } from '../task/mapIndex';

// Until the user asks for its scripts, looking at a report fetches nothing from anywhere.
const OFFLINE = `<meta http-equiv="Content-Security-Policy" content="default-src data: 'unsafe-inline'">`;

/** Each notebook's name, with a task that stands for it: the selected one, else its last. */
export function notebooksOf({ tasks = [] }: DagSpec, selected?: string): Map<string, string> {
  const notebooks = new Map<string, string>();
  for (const { task_id, notebook, operator = '' } of tasks) {
    const name = notebook ?? (/papermill/i.test(operator) ? task_id : undefined);
    if (name !== undefined && !(selected && notebooks.get(name) === selected))
      notebooks.set(name, task_id);
  }
  return notebooks;
}

interface Props {
  spec: DagSpec;
  run: Run;
  task_id?: string;
  index: ChosenIndex;
  onSelect(task_id: string): void;
}

/** The executed notebook of a notebook's run, or one of those in a Python DAG's. */
export function Report({ spec, run, task_id: selected, index, onSelect }: Props) {
  const { transport, openNotebookCopy } = useHost();
  const action = useAction();
  const [code, setCode] = useState(true);
  const [trusted, setTrusted] = useState<string>();
  const notebooks = [...notebooksOf(spec, selected)];
  const [notebook, task_id] = notebooks.find(([, id]) => id === selected) ?? notebooks[0] ?? [];
  // A notebook DAG's own notebook has no name, and holds every index of its mapped tasks.
  const task = { dag_id: run.dag_id, run_id: run.run_id, task_id };
  const { map_index, picker, isKnown } = useMapIndex(notebook ? task : null, index);
  const which = { ...task, task_id: notebook ? task_id : undefined, map_index };
  const query = useQuery('runs.report', isKnown ? { ...which, code } : null);
  const html = query.data;
  const scripts = trusted === JSON.stringify(which);
  const name = [run.dag_id, run.id, notebook, map_index < 0 ? '' : String(map_index)]
    .filter(Boolean)
    .join('-');
  const withNotebook = (use: (name: string, json: string) => unknown) => () =>
    action.run(async () => use(`${name}.ipynb`, await transport.call('runs.notebook', which)));
  return (
    <>
      <div class="nbf-bar">
        {notebooks.length > 1 && (
          <Select
            aria-label="Notebook"
            value={task_id}
            onChange={onSelect}
            options={notebooks.map(([text, id]) => [id, text])}
          />
        )}
        {picker}
        <Check label="Show code" value={code} onChange={setCode} />
        <Check
          label="Run its scripts, for interactive charts"
          value={scripts}
          onChange={on => setTrusted(on ? JSON.stringify(which) : undefined)}
        />
        <span class="nbf-grow" />
        {openNotebookCopy && (
          <button disabled={!html} onClick={withNotebook(openNotebookCopy)}>
            Open a copy
          </button>
        )}
        <button disabled={!html} onClick={withNotebook(download)}>
          Download notebook
        </button>
        <button disabled={!html} onClick={() => download(`${name}.html`, html!)}>
          Download report
        </button>
      </div>
      <ActionProblem action={action} />
      {html ? (
        // Without allow-same-origin, the report can't reach this page or its login.
        <iframe
          key={scripts}
          class="nbf-report"
          title="The executed notebook"
          sandbox={scripts ? 'allow-scripts' : ''}
          srcdoc={scripts ? html : OFFLINE + html}
        />
      ) : query.error && isActive(run.state) ? (
        <Empty title="The notebook appears when the run ends" />
      ) : (
        <Pending query={query} />
      )}
    </>
  );
}

function download(name: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
