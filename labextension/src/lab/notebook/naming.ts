/** Names for new tasks, from the notebook's headings. */
import type { ICellModel } from '@jupyterlab/cells';
import { readTask, tagsOf } from './tags';

const SETUP = /^(\d+_)?(set_?up|imports?|parameters|params|config(uration)?|settings)$/;

interface Section {
  name: string;
  level: number;
  cells: ICellModel[];
}

function headingOf(cell: ICellModel): Omit<Section, 'cells'> | undefined {
  if (cell.type !== 'markdown') return;
  const text = cell.sharedModel.getSource().replace(/^```[^]*?^```/gm, '');
  const heading = [...text.matchAll(/^ {0,3}(#{1,6})[ \t]+(.+)$/gm)].at(-1);
  const words = heading?.[2]
    .replace(/<[^>]*>|\]\([^)]*\)/g, '')
    .toLowerCase()
    .match(/[\p{L}\p{N}]+/gu);
  return heading && { name: words?.join('_').slice(0, 60) ?? 'task', level: heading[1].length };
}

function sectionsOf(cells: ICellModel[]): Section[] {
  const sections: Section[] = [];
  for (const cell of cells) {
    const heading = headingOf(cell);
    if (heading) sections.push({ ...heading, cells: [] });
    sections.at(-1)?.cells.push(cell);
  }
  return sections;
}

function unused(name: string, taken: Set<string>): string {
  let free = name;
  for (let count = 2; taken.has(free); count++) free = `${name}_${count}`;
  taken.add(free);
  return free;
}

function namesIn(cells: ICellModel[]): Set<string> {
  return new Set(cells.flatMap(cell => readTask(cell)?.name || []));
}

/** Its section's heading if that has no task yet, or else the first variable that it sets. */
export function suggestedName(cells: ICellModel[], cell: ICellModel): string {
  const section = sectionsOf(cells).find(each => each.cells.includes(cell));
  const heading = section?.cells.some(readTask) ? undefined : section?.name;
  const variable = /^([A-Za-z]\w*)\s*=(?!=)/m.exec(cell.sharedModel.getSource())?.[1];
  return unused(heading ?? variable ?? 'step', namesIn(cells));
}

/** The first code cell under each heading. A title's cells, and imports at the top, stay setup. */
export function tasksByHeading(cells: ICellModel[]): [ICellModel, string][] {
  const sections = sectionsOf(cells);
  const hasTitle =
    sections.length > 1 && sections.slice(1).every(each => each.level > sections[0].level);
  const body = sections.slice(hasTitle ? 1 : 0);
  const first = body.findIndex(section => !SETUP.test(section.name));
  const taken = namesIn(cells);
  const isWork = (cell: ICellModel) =>
    cell.type === 'code' &&
    cell.sharedModel.getSource().trim() &&
    !tagsOf(cell).some(tag => /^(parameters|skip)$/i.test(tag));
  return (first < 0 ? [] : body.slice(first)).flatMap(section => {
    const start = section.cells.some(readTask) ? undefined : section.cells.find(isWork);
    return start ? [[start, unused(section.name, taken)]] : [];
  });
}
