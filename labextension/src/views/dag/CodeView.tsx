import { useLayoutEffect, useRef } from 'preact/hooks';
import type { Run } from '../../api/types';
import { useQuery } from '../hooks';
import { useHost } from '../host';
import { Pending } from '../parts/Notices';

interface Cell {
  cell_type: string;
  source: string | string[];
  metadata: { tags?: string[] };
}

export function CodeView({ dag_id, run }: { dag_id: string; run: Run | null }) {
  const query = useQuery('dags.code', { dag_id, run_id: run?.run_id });
  if (!query.data) return <Pending query={query} />;
  const { file, kind, text, version } = query.data;
  return (
    <div class="nbf-page" key={version} tabIndex={0}>
      <p class="nbf-faint">
        {file}
        {run && ', as this run saw it'}
      </p>
      {kind === 'python' ? (
        <Source text={text} />
      ) : (
        JSON.parse(text).cells.map((cell: Cell, index: number) => (
          <section key={index}>
            <div class="nbf-row">
              <small class="nbf-faint">Cell {index + 1}</small>
              {cell.metadata.tags?.map(tag => (
                <span key={tag} class="nbf-tag">
                  {tag}
                </span>
              ))}
            </div>
            {cell.cell_type === 'code' ? (
              <Source text={[cell.source].flat().join('')} />
            ) : (
              <p class="nbf-prose">{cell.source}</p>
            )}
          </section>
        ))
      )}
    </div>
  );
}

function Source({ text }: { text: string }) {
  const { highlight } = useHost();
  const code = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => {
    code.current!.textContent = text;
    highlight?.(text, code.current!);
  }, [highlight, text]);
  return (
    <div class="nbf-source">
      <pre aria-hidden>
        {text
          .trimEnd()
          .split('\n')
          .map((_, index) => index + 1)
          .join('\n')}
      </pre>
      <pre ref={code} />
    </div>
  );
}
