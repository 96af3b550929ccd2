import { Notification } from '@jupyterlab/apputils';
import { watch, type Transport } from '../api/transport';
import { shortened } from '../views/format';
import type { Place } from '../views/host';

/** Raises a notification for each run that fails from now on. */
export function announceFailures(transport: Transport, open: (place: Place) => void): void {
  let seen: Set<string> | undefined;
  const notices = new Map<string, string>();
  watch(transport, 'runs.failures', async () => {
    const runs = await transport.call('runs.failures', {}).catch(() => undefined);
    if (!runs) return;
    const keys = runs.map(run => `${run.id} ${run.ended_at}`);
    for (const { dag_id, run_id, reason } of runs
      .filter((_, index) => seen && !seen.has(keys[index]))
      .reverse()) {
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
    seen = new Set([...(seen ?? []), ...keys]);
  });
}
