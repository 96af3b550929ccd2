import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Query } from '../hooks';
import { DeleteButton, DialogButton } from '../parts/DialogButton';
import { Table } from '../parts/Facts';
import { Search } from '../parts/Fields';
import { Empty, Pending } from '../parts/Notices';

const MOST_LISTED = 500;

interface Props<T> {
  noun: string;
  purpose: string;
  query: Query<T[]>;
  columns: string[];
  nameOf(record: T): string;
  cells(record: T): ComponentChildren[];
  editor(editing: Editing<T>): ComponentChildren;
  remove(name: string): Promise<unknown>;
  /** The name of a record that can't be deleted. */
  permanent?: string;
}

export interface Editing<T> {
  record?: T;
  /** Throws if a new record of this name would overwrite another. */
  checkName(name: string): void;
  onClose(): void;
}

/** A table of named records that can be added, edited and deleted. */
export function Records<T>({
  noun,
  purpose,
  query,
  columns,
  nameOf,
  cells,
  editor,
  remove,
  permanent
}: Props<T>) {
  const [search, setSearch] = useState('');
  const all = query.data;
  if (!all) return <Pending query={query} />;
  const dialog = (record?: T) => (onClose: () => void) =>
    editor({
      record,
      onClose,
      checkName(name) {
        if (!record && all.some(each => nameOf(each) === name))
          throw new Error(`There is a ${noun} called ${name} already. Edit that one instead.`);
      }
    });
  const found = all.filter(record => nameOf(record).toLowerCase().includes(search.toLowerCase()));
  const rows = found.slice(0, MOST_LISTED).map(record => {
    const name = nameOf(record);
    return [
      <strong>{name}</strong>,
      ...cells(record),
      <div key={name} class="nbf-row nbf-end">
        <DialogButton
          label="Edit"
          name={`Edit ${name}`}
          class="nbf-quiet"
          dialog={dialog(record)}
        />
        <DeleteButton
          disabled={name === permanent}
          what={name}
          effect={`Tasks that use this ${noun} will no longer find it.`}
          onDelete={() => remove(name)}
        />
      </div>
    ];
  });
  return (
    <div class="nbf-page">
      <div class="nbf-row">
        <Search label={`Search ${noun}s`} value={search} onChange={setSearch} />
        <DialogButton label={`Add ${noun}`} class="nbf-primary" dialog={dialog()} />
      </div>
      {all.length ? (
        <Table columns={[...columns, '']} rows={rows} />
      ) : (
        <Empty title={`No ${noun}s yet`}>{purpose}</Empty>
      )}
      {found.length > MOST_LISTED && <p>Search to find the other {found.length - MOST_LISTED}.</p>}
    </div>
  );
}
