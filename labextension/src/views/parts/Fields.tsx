import type { ComponentChildren, InputHTMLAttributes } from 'preact';
import { useState } from 'preact/hooks';
import type { Bound } from '../hooks';

interface Labelled {
  label: string;
  hint?: string;
}

type Described = { id: string; 'aria-describedby': string };

function Field({
  label,
  hint,
  control
}: Labelled & { control(ids: Described): ComponentChildren }) {
  // Preact's own ids repeat between the separate trees on one page.
  const [id] = useState(() => `nbf-${Math.random().toString(36).slice(2)}`);
  return (
    <div class="nbf-field">
      <label for={id}>{label}</label>
      {control({ id, 'aria-describedby': `${id}-hint` })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

type Native = Pick<
  InputHTMLAttributes,
  'required' | 'disabled' | 'placeholder' | 'min' | 'max' | 'step' | 'autoFocus' | 'autoComplete'
>;

interface InputProps extends Labelled, Bound<string>, Native {
  type?: string;
  suggestions?: string[];
}

export function Input({ label, hint, value, onChange, type, suggestions, ...native }: InputProps) {
  return (
    <Field
      label={label}
      hint={hint}
      control={ids => (
        <>
          <input
            {...ids}
            autoComplete="off"
            {...native}
            type={(type ?? 'text') as 'text'}
            spellcheck={false}
            value={value}
            list={suggestions && `${ids.id}-list`}
            onInput={event => onChange(event.currentTarget.value)}
          />
          {suggestions && (
            <datalist id={`${ids.id}-list`}>
              {suggestions.map(each => (
                <option key={each} value={each} />
              ))}
            </datalist>
          )}
        </>
      )}
    />
  );
}

export function TextArea({
  label,
  hint,
  value,
  onChange,
  ...native
}: Labelled & Bound<string> & Pick<Native, 'required' | 'placeholder'>) {
  return (
    <Field
      label={label}
      hint={hint}
      control={ids => (
        <textarea
          {...ids}
          {...native}
          rows={3}
          spellcheck={false}
          value={value}
          onInput={event => onChange(event.currentTarget.value)}
        />
      )}
    />
  );
}

type Options = Bound<string> & { options: [value: string, text: string][] };

export function Select({
  value,
  onChange,
  options,
  ...names
}: Options & Partial<Described> & { 'aria-label'?: string }) {
  return (
    <select {...names} value={value} onChange={event => onChange(event.currentTarget.value)}>
      {options.map(([each, text]) => (
        <option key={each} value={each}>
          {text}
        </option>
      ))}
    </select>
  );
}

export function Choice({ label, hint, ...select }: Labelled & Options) {
  return <Field label={label} hint={hint} control={ids => <Select {...ids} {...select} />} />;
}

export function Check({ label, value, onChange }: Labelled & Bound<boolean>) {
  return (
    <label class="nbf-check">
      <input
        type="checkbox"
        checked={value}
        onChange={event => onChange(event.currentTarget.checked)}
      />
      {label}
    </label>
  );
}

/** Any number of `options`. */
export function Checks({
  label,
  options,
  value,
  onChange
}: Labelled & Bound<string[]> & Pick<Options, 'options'>) {
  return (
    <div class="nbf-checks" role="group" aria-label={label}>
      {options.map(([each, text]) => (
        <Check
          key={each}
          label={text}
          value={value.includes(each)}
          onChange={on => onChange(on ? [...value, each] : value.filter(other => other !== each))}
        />
      ))}
    </div>
  );
}

export function Search({
  label,
  value,
  onChange,
  onEnter
}: Labelled & Bound<string> & { onEnter?(): void }) {
  return (
    <input
      type="search"
      class="nbf-search"
      aria-label={label}
      placeholder={label}
      value={value}
      onInput={event => onChange(event.currentTarget.value)}
      onKeyDown={event => event.key === 'Enter' && onEnter?.()}
    />
  );
}
