import { useState } from 'preact/hooks';
import { useRole } from '../host';
import { Tabs } from '../parts/Tabs';
import { Connections } from './Connections';
import { Datasets } from './Datasets';
import { Pools } from './Pools';
import { Variables } from './Variables';

const PAGES = { Variables, Connections, Pools, Datasets };
type Name = keyof typeof PAGES;

export function Admin() {
  const names = useRole('op') ? (Object.keys(PAGES) as Name[]) : (['Datasets'] as Name[]);
  const [name, setName] = useState(names[0]);
  const Page = PAGES[name];
  return (
    <div class="nbf-main nbf-admin">
      <Tabs<Name>
        label="Admin"
        tabs={names.map(each => [each, each])}
        value={name}
        onChange={setName}
      />
      <div class="nbf-main-body" role="tabpanel">
        <Page />
      </div>
    </div>
  );
}
