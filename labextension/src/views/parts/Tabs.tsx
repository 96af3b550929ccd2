import type { Bound } from '../hooks';

const STEPS: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1 };

export function Tabs<T extends string>(props: Bound<T> & { label: string; tabs: [T, string][] }) {
  const { tabs, value, onChange } = props;
  const move = (event: KeyboardEvent) => {
    if (!STEPS[event.key]) return;
    const next =
      (tabs.findIndex(([tab]) => tab === value) + STEPS[event.key] + tabs.length) % tabs.length;
    onChange(tabs[next][0]);
    ((event.currentTarget as HTMLElement).children[next] as HTMLElement).focus();
  };
  return (
    <div class="nbf-tabs" role="tablist" aria-label={props.label} onKeyDown={move}>
      {tabs.map(([tab, text]) => (
        <button
          key={tab}
          role="tab"
          aria-selected={tab === value}
          tabIndex={tab === value ? 0 : -1}
          onClick={() => onChange(tab)}
        >
          {text}
        </button>
      ))}
    </div>
  );
}
