import type { Json, Param } from '../../api/types';
import { asText } from '../format';
import type { Bound } from '../hooks';
import { Choice, Input, TextArea } from './Fields';

const KINDS: Record<string, string> = {
  str: 'text',
  int: 'whole number',
  float: 'number',
  bool: '',
  any: ''
};
const INPUT_TYPES: Record<string, string> = { int: 'number', float: 'number', date: 'date' };

/** Only the parameters that the user changed. The server reads each text as its default's type. */
export type Overrides = Record<string, string>;

interface Props extends Bound<Overrides> {
  params: Param[];
  presets?: Record<string, Json>;
  /** A template such as `{{ ds }}` may stand for a value of any type. */
  templates?: boolean;
}

export function ParamFields({ params, presets = {}, templates, value, onChange }: Props) {
  const field = (param: Param) => {
    const { name, kind = 'any' } = param;
    const usual = presets[name] ?? param.default ?? null;
    const usualText = usual === null ? '' : asText(usual);
    const shared = {
      label: name,
      hint: [KINDS[kind] ?? kind, param.description].filter(Boolean).join(' · '),
      value: value[name] ?? usualText,
      onChange(text: string) {
        const changed = { ...value, [name]: text };
        if (text === usualText) delete changed[name];
        onChange(changed);
      }
    };
    const choices = (param.schema?.enum ?? (kind === 'bool' ? [true, false] : [])).map(each =>
      asText(each)
    );
    if (choices.length) {
      const all = [...new Set([...choices, shared.value])];
      return <Choice key={name} {...shared} options={all.map(each => [each, each])} />;
    }
    if (kind === 'dict' || usualText.includes('\n')) return <TextArea key={name} {...shared} />;
    const type = templates || usualText.includes('{{') ? 'text' : INPUT_TYPES[kind];
    const suggestions = templates && /date|str|time/.test(kind) ? ['{{ ds }}'] : undefined;
    return (
      <Input
        key={name}
        {...shared}
        type={type}
        step="any"
        suggestions={suggestions}
        required={param.required && usual === null}
      />
    );
  };
  return <div class="nbf-columns">{params.map(field)}</div>;
}
