/**
 * The views on a page of their own. The page needs `<div id="nbflow">`, with `data-base` (the URL
 * under which `api/NAME` and `changes` answer), `data-role` and, if posts need it, `data-xsrf`.
 */
import '../../style/web.css';
import { useLayoutEffect, useState } from 'preact/hooks';
import { httpTransport } from '../api/http';
import type { Role } from '../api/types';
import { Admin } from '../views/admin/Admin';
import { DagView } from '../views/dag/DagView';
import type { Host, Place } from '../views/host';
import { DagList } from '../views/list/DagList';
import { mount } from '../views/mount';
import { Empty } from '../views/parts/Notices';

/** The address holds the place, so links can be shared and Back works. */
function placeInAddress(): Partial<Place> & { admin?: string } {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function goTo(place: object): void {
  location.hash = String(
    new URLSearchParams(Object.entries(place).filter(([, value]) => value !== undefined))
  );
}

function Page() {
  const [place, setPlace] = useState(placeInAddress);
  useLayoutEffect(() => {
    const follow = () => setPlace(placeInAddress());
    addEventListener('hashchange', follow);
    return () => removeEventListener('hashchange', follow);
  }, []);
  return (
    <>
      <nav>
        <DagList current={place.dag_id} />
      </nav>
      <main>
        {place.dag_id ? (
          <DagView key={place.dag_id} place={place as Place} />
        ) : 'admin' in place ? (
          <Admin />
        ) : (
          <Empty title="Choose a DAG">Its graph, runs and logs appear here.</Empty>
        )}
      </main>
    </>
  );
}

const element = document.getElementById('nbflow')!;
const { base = './', role = 'viewer', xsrf = '' } = element.dataset;
const url = (route: string) => new URL(route, new URL(base, location.href)).href;
const headers = { 'Content-Type': 'application/json', 'X-XSRFToken': xsrf };
const host: Host = {
  transport: httpTransport({
    post: (method, body) => fetch(url(`api/${method}`), { method: 'POST', body, headers }),
    connect: () => new WebSocket(url('changes').replace(/^http/, 'ws'))
  }),
  role: role as Role,
  openDag: goTo,
  openAdmin: () => goTo({ admin: '' })
};
mount(element, host, <Page />);
