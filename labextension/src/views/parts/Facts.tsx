import { Fragment, type ComponentChildren } from 'preact';

/** Names and values, leaving out the names that have none. */
export function Facts({ title, facts }: { title?: string; facts: [string, ComponentChildren][] }) {
  const known = facts.filter(([, value]) => value || value === 0);
  if (!known.length) return null;
  return (
    <section>
      {title && <h3>{title}</h3>}
      <dl class="nbf-facts">
        {known.map(([name, value]) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
      </dl>
    </section>
  );
}

export function Table({ columns, rows }: { columns: string[]; rows: ComponentChildren[][] }) {
  return (
    <div class="nbf-table">
      <table>
        <thead>
          <tr>
            {columns.map((name, index) => (
              <th key={index}>{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((cells, row) => (
            <tr key={row}>
              {cells.map((cell, index) => (
                <td key={index}>{cell}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
