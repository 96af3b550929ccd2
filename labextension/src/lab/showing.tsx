import type { ComponentChild } from 'preact';
import type { Topic } from '../api/operations';
import type { Transport } from '../api/transport';
import type { Host } from '../views/host';
import { mount, unmount } from '../views/mount';
import type { Pane } from './pane';

/** Holds changes back while `pane` is hidden, so that a tab in the background costs nothing. */
export function whileVisible(pane: Pane, transport: Transport): Transport {
  return {
    call: transport.call,
    subscribe(listener) {
      const held = new Set<Topic>();
      const release = () => {
        listener([...held]);
        held.clear();
      };
      pane.shown.connect(release);
      const unsubscribe = transport.subscribe(topics => {
        topics.forEach(topic => held.add(topic));
        if (pane.isVisible) release();
      });
      return () => {
        pane.shown.disconnect(release);
        unsubscribe();
      };
    }
  };
}

export function showDialog(host: Host, dialog: (onClose: () => void) => ComponentChild): void {
  const element = document.body.appendChild(document.createElement('div'));
  mount(
    element,
    host,
    dialog(() => {
      unmount(element);
      element.remove();
    })
  );
}
