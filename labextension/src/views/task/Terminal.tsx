import type { ComponentChildren } from 'preact';
import { useMemo } from 'preact/hooks';

// eslint-disable-next-line no-control-regex -- These are what a terminal's codes are made of.
const ESCAPE = /\x1b(?:\[([0-9;:?]*)([ -/]*[@-~])|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[()][0-9A-B])?/g;
const LEVEL = /\b(?:(ERROR|CRITICAL)|WARNING)\b/g;

interface Pen {
  colour?: number;
  bold?: boolean;
}

/** Text as a terminal would show it, with `marked` highlighted. Nothing in it is markup. */
export function Terminal({ text, marked = '' }: { text: string; marked?: string }) {
  return <>{useMemo(() => paint(overwritten(text), marked), [text, marked])}</>;
}

/** A carriage return starts its line again, as progress bars expect. */
function overwritten(text: string): string {
  if (!text.includes('\r')) return text;
  return text
    .split('\n')
    .map(line => line.split('\r').findLast(Boolean) ?? '')
    .join('\n');
}

function paint(text: string, marked: string): ComponentChildren[] {
  const pieces: ComponentChildren[] = [];
  let [pen, done]: [Pen, number] = [{}, 0];
  const write = (end: number) => {
    const plain = text.slice(done, end);
    if (!plain) return;
    const content = marked ? withMarks(plain, marked) : withLevels(plain);
    const painted = pen.colour !== undefined || pen.bold;
    pieces.push(
      painted ? (
        <span data-colour={pen.colour} data-bold={pen.bold || undefined}>
          {content}
        </span>
      ) : (
        content
      )
    );
  };
  for (const code of text.matchAll(ESCAPE)) {
    write(code.index);
    done = code.index + code[0].length;
    if (code[2] === 'm') pen = changed(pen, code[1].split(';').map(Number));
  }
  write(text.length);
  return pieces;
}

function changed(before: Pen, codes: number[]): Pen {
  let pen = { ...before };
  for (let index = 0; index < codes.length; index++) {
    const code = codes[index];
    if (code === 0) pen = {};
    else if (code === 1 || code === 22) pen.bold = code === 1;
    else if (code === 39) pen.colour = undefined;
    else if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) pen.colour = code % 10;
    else if (code === 38 || code === 48) {
      // Of the larger palettes, only the first 16 colours have a shade that suits both themes.
      const [isIndexed, shade] = [codes[index + 1] === 5, codes[index + 2]];
      if (code === 38) pen.colour = isIndexed && shade < 16 ? shade % 8 : undefined;
      index += isIndexed ? 2 : 4;
    }
  }
  return pen;
}

function withLevels(text: string): ComponentChildren[] {
  return wrapped(text, LEVEL, found => <span data-colour={found[1] ? 1 : 3}>{found[0]}</span>);
}

function withMarks(text: string, marked: string): ComponentChildren[] {
  const pattern = new RegExp(marked.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&'), 'gi');
  return wrapped(text, pattern, found => <mark>{found[0]}</mark>);
}

function wrapped(
  text: string,
  pattern: RegExp,
  wrap: (found: RegExpExecArray) => ComponentChildren
) {
  let done = 0;
  const pieces = [...text.matchAll(pattern)].flatMap(found => {
    const before = text.slice(done, found.index);
    done = found.index + found[0].length;
    return [before, wrap(found)];
  });
  return [...pieces, text.slice(done)];
}
