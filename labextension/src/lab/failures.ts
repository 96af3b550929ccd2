import { Notification } from '@jupyterlab/apputils';
import { watch, type Transport } from '../api/transport';
import { shortened } from '../views/format';
import type { Place } from '../views/host';

/** Raises a notification for each run that fails from now on. */
export function announceFailures(transport: Transport, open: (place: Place) => void): void {
  let newest: number | undefined;
  const notices = new Map<string, string>();
  watch(transport, 'runs.failures', async () => {
    const runs = await transport.call('runs.failures', {}).catch(() => undefined);
    if (!runs) return;
    const ends = runs.map(run => Date.parse(run.ended_at ?? '') || 0);
    for (const { dag_id, run_id, reason } of runs.filter(
      (_, index) => ends[index] > (newest ?? Infinity)
    )) {
      // A DAG that fails every minute keeps one notification.
      if (notices.has(dag_id)) Notification.dismiss(notices.get(dag_id));
      const actions = [{ label: 'Show', callback: () => open({ dag_id, run_id }) }];
      notices.set(
        dag_id,
        Notification.error(shortened(`${dag_id} failed. ${reason}`, 138), {
          actions,
          autoClose: 15_000
        })
      );
    }
    newest = Math.max(newest ?? 0, ...ends);
  });
}
