import type { TaskRef } from '../../api/operations';
import type { XCom } from '../../api/types';
import { counted, shortened } from '../format';
import { useQuery } from '../hooks';
import { useHost, useRole } from '../host';
import { DeleteButton } from '../parts/DialogButton';
import { Table } from '../parts/Facts';
import { Empty, Pending } from '../parts/Notices';

const MOST_CHARACTERS = 20_000;

export function XComs({ where }: { where: TaskRef }) {
  const { transport } = useHost();
  const mayEdit = useRole('user');
  const query = useQuery('tasks.xcoms', where);
  if (!query.data) return <Pending query={query} />;
  if (!query.data.length) {
    return (
      <Empty title="No XComs">
        What a task returns or pushes appears here, as do the variables that a notebook's task
        assigns.
      </Empty>
    );
  }
  return (
    <div class="nbf-page">
      {query.data.map(xcom => (
        <section key={xcom.key} class="nbf-xcom">
          <header class="nbf-row">
            <strong>{xcom.key}</strong>
            <span class="nbf-faint nbf-grow">{typeOf(xcom)}</span>
            {mayEdit && (
              <DeleteButton
                what={xcom.key}
                effect="Tasks that pull this XCom will no longer find it."
                onDelete={() => transport.call('tasks.delete_xcom', { ...where, key: xcom.key })}
              />
            )}
          </header>
          <Value xcom={xcom} />
        </section>
      ))}
    </div>
  );
}

function typeOf({ preview }: XCom): string {
  if (!preview?.table) return preview?.type ?? '';
  const { rows, row_count } = preview.table;
  const part = rows.length < row_count ? `first ${rows.length} of ` : '';
  return `${preview.type}, ${part}${counted(row_count, 'row')}`;
}

function Value({ xcom: { key, value, preview } }: { xcom: XCom }) {
  if (preview?.table) return <Table {...preview.table} />;
  if (preview?.png)
    return <img alt={`The figure ${key}`} src={`data:image/png;base64,${preview.png}`} />;
  const isPreview = preview && value === preview.text;
  const flat = JSON.stringify(value);
  const text = isPreview ? preview.text : flat.length < 80 ? flat : JSON.stringify(value, null, 2);
  return <pre>{shortened(text, MOST_CHARACTERS)}</pre>;
}
