import type { ComponentChildren } from 'preact';
import type { Action, Query } from '../hooks';

export function Problem({ text, onDismiss }: { text?: string; onDismiss?(): void }) {
  if (!text) return null;
  return (
    <div class="nbf-notice nbf-problem" role="alert">
      <span class="nbf-grow">{text}</span>
      {onDismiss && (
        <button type="button" class="nbf-quiet" aria-label="Dismiss" onClick={onDismiss}>
          ✕
        </button>
      )}
    </div>
  );
}

export function ActionProblem({ action }: { action: Action }) {
  return <Problem text={action.error} onDismiss={action.dismiss} />;
}

/** Stands in for a result that hasn't come. */
export function Pending({ query }: { query: Query<unknown> }) {
  return query.error ? <Problem text={query.error} /> : <p class="nbf-loading">Loading…</p>;
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="nbf-empty">
      <strong>{title}</strong>
      {children}
    </div>
  );
}
