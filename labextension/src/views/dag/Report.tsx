import { useState } from 'preact/hooks';
import type { Run } from '../../api/types';
import { useAction, useQuery } from '../hooks';
import { useHost } from '../host';
import { Check } from '../parts/Fields';
import { ActionProblem, Empty, Pending } from '../parts/Notices';
import { isActive } from '../states';

// Until the user asks for its scripts, looking at a report fetches nothing from anywhere.
const OFFLINE = `<meta http-equiv="Content-Security-Policy" content="default-src data: 'unsafe-inline'">`;

/** The executed notebook of a notebook's run, or of one task in a Python DAG's. */
export function Report({ run, task_id }: { run: Run; task_id?: string }) {
  const { transport, openNotebookCopy } = useHost();
  const action = useAction();
  const [code, setCode] = useState(true);
  const [scripts, setScripts] = useState(false);
  const which = { dag_id: run.dag_id, run_id: run.run_id, task_id };
  const query = useQuery('runs.report', { ...which, code });
  if (query.error && isActive(run.state))
    return <Empty title="The notebook appears when the run ends" />;
  const html = query.data ?? query.previous;
  if (!html) return <Pending query={query} />;
  const name = `${run.dag_id}-${run.id}`;
  const withNotebook = (use: (name: string, json: string) => unknown) => () =>
    action.run(async () => use(`${name}.ipynb`, await transport.call('runs.notebook', which)));
  return (
    <>
      <div class="nbf-bar">
        <Check label="Show code" value={code} onChange={setCode} />
        <Check
          label="Run its scripts, for interactive charts"
          value={scripts}
          onChange={setScripts}
        />
        <span class="nbf-grow" />
        {openNotebookCopy && <button onClick={withNotebook(openNotebookCopy)}>Open a copy</button>}
        <button onClick={withNotebook(download)}>Download notebook</button>
        <button onClick={() => download(`${name}.html`, html)}>Download report</button>
      </div>
      <ActionProblem action={action} />
      {/* Without allow-same-origin, the report can't reach this page or its login. */}
      <iframe
        key={scripts}
        class="nbf-report"
        title="The executed notebook"
        sandbox={scripts ? 'allow-scripts' : ''}
        srcdoc={scripts ? html : OFFLINE + html}
      />
    </>
  );
}

function download(name: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
