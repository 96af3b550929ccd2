import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef } from 'preact/hooks';
import { useAction, type Action } from '../hooks';
import { Problem } from './Notices';

export interface Closable {
  onClose(): void;
}

interface Props extends Closable {
  title: string;
  verb: string;
  /** The dialog closes once this succeeds, and shows why if it fails. */
  onSubmit(): Promise<unknown>;
  danger?: boolean;
  disabled?: boolean;
  wide?: boolean;
  otherButtons?(action: Action): ComponentChildren;
  children?: ComponentChildren;
}

export function Dialog(props: Props) {
  const element = useRef<HTMLDialogElement>(null);
  const action = useAction();
  useLayoutEffect(() => element.current!.showModal(), []);
  // Closing the element, rather than removing it, gives the focus back to what opened it.
  const close = () => element.current?.close();
  const submit = (event: Event) => {
    event.preventDefault();
    event.stopPropagation(); // This dialog may lie inside another.
    void action.run(() => props.onSubmit().then(close));
  };
  return (
    <dialog
      ref={element}
      class={props.wide ? 'nbf-dialog nbf-wide' : 'nbf-dialog'}
      aria-label={props.title}
      onClose={props.onClose}
      data-lm-suppress-shortcuts
    >
      <form onSubmit={submit}>
        <h2>{props.title}</h2>
        <div class="nbf-dialog-body">{props.children}</div>
        <Problem text={action.error} />
        <footer>
          {props.otherButtons?.(action)}
          <span class="nbf-grow" />
          <button type="button" onClick={close}>
            Cancel
          </button>
          <button
            class={props.danger ? 'nbf-danger' : 'nbf-primary'}
            disabled={action.busy || props.disabled}
          >
            {props.verb}
          </button>
        </footer>
      </form>
    </dialog>
  );
}
