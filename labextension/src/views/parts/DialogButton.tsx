import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import { Dialog } from './Dialog';

interface Props {
  label: string;
  /** What a screen reader says, where several buttons share a label. */
  name?: string;
  class?: string;
  disabled?: boolean;
  dialog(onClose: () => void): ComponentChildren;
}

export function DialogButton(props: Props) {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button
        type="button"
        class={props.class}
        disabled={props.disabled}
        aria-label={props.name}
        onClick={() => setOpen(true)}
      >
        {props.label}
      </button>
      {open && props.dialog(() => setOpen(false))}
    </>
  );
}

/** Asks before it deletes `what`. */
export function DeleteButton(props: {
  label?: string;
  what: string;
  disabled?: boolean;
  effect: string;
  onDelete(): Promise<unknown>;
}) {
  return (
    <DialogButton
      label={props.label ?? 'Delete'}
      name={props.label ?? `Delete ${props.what}`}
      class="nbf-quiet"
      disabled={props.disabled}
      dialog={onClose => (
        <Dialog
          title={`Delete ${props.what}?`}
          verb="Delete"
          danger
          onSubmit={props.onDelete}
          onClose={onClose}
        >
          <p>{props.effect}</p>
        </Dialog>
      )}
    />
  );
}
