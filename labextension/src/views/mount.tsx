import { render, type ComponentChild } from 'preact';
import { HostContext, type Host } from './host';

/** Shows `view` in `element`. Mounting again keeps the state of a view of the same kind. */
export function mount(element: HTMLElement, host: Host, view: ComponentChild): void {
  element.classList.add('nbf');
  render(<HostContext.Provider value={host}>{view}</HostContext.Provider>, element);
}

export function unmount(element: HTMLElement): void {
  render(null, element);
}
