import { useState } from 'preact/hooks';
import { useAction, useQuery } from '../hooks';
import { useHost } from '../host';
import { Sign } from '../parts/State';
import { ConnectionEditor } from './ConnectionEditor';
import { Records } from './Records';

export function Connections() {
  const { transport } = useHost();
  return (
    <Records
      noun="connection"
      purpose="A connection holds the address and login of a database or a service, encrypted, for hooks and operators to use."
      query={useQuery('connections.list', {})}
      columns={['Id', 'Type', 'Host', 'Login', 'Test']}
      nameOf={({ conn_id }) => conn_id}
      cells={each => [
        each.conn_type,
        [each.host, each.port].filter(Boolean).join(':'),
        each.login,
        <Tester key={JSON.stringify(each)} conn_id={each.conn_id} />
      ]}
      editor={editing => <ConnectionEditor {...editing} />}
      remove={conn_id => transport.call('connections.delete', { conn_id })}
    />
  );
}

function Tester({ conn_id }: { conn_id: string }) {
  const { transport } = useHost();
  const action = useAction();
  const [answer, setAnswer] = useState<[boolean, string]>();
  const test = async () => {
    setAnswer(undefined);
    setAnswer(await transport.call('connections.test', { conn_id }));
  };
  const [works, message] = answer ?? [false, action.error];
  return (
    <div class="nbf-row">
      <button
        aria-label={`Test ${conn_id}`}
        disabled={action.busy}
        onClick={() => action.run(test)}
      >
        {action.busy ? 'Testing…' : 'Test'}
      </button>
      <span role="status">
        {message && (
          <>
            <Sign state={works ? 'success' : 'failed'} /> {message}
          </>
        )}
      </span>
    </div>
  );
}
