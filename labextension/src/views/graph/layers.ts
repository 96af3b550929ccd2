/**
 * Puts boxes in layers so that links point one way and cross little. `along` is the direction of
 * flow. Nothing here recurses and each pass is one sort, so long chains and wide fans are quick.
 */

export interface Extent {
  along: number;
  across: number;
}

export interface Link {
  from: number;
  to: number;
  /** The room that its label needs between two layers. */
  room: number;
}

export interface Layered {
  size: Extent;
  corners: Extent[];
  /** For each link, the points that lead it through the layers between its ends. */
  routes: Extent[][];
}

interface Slot {
  size: Extent;
  rank: number;
  centre: number;
  before: Slot[];
  after: Slot[];
}

const GAP = { along: 44, across: 16 };
// Past this many, links go straight, under whatever lies between.
const MOST_BENDS = 20_000;

export function layer(sizes: Extent[], links: Link[]): Layered {
  const ranks = rank(sizes.length, links);
  const layers: Slot[][] = [];
  const add = (size: Extent, rank: number): Slot => {
    const slot = { size, rank, centre: 0, before: [], after: [] };
    (layers[rank] ??= []).push(slot);
    return slot;
  };
  const boxes = sizes.map((size, index) => add(size, ranks[index]));
  const gaps: number[] = [];
  let spare = MOST_BENDS;
  const bends = links.map(link => {
    const [from, to] = [boxes[link.from], boxes[link.to]];
    const between = to.rank - from.rank - 1;
    if (between < 0 || between > spare) return [];
    spare -= between;
    gaps[from.rank] = Math.max(gaps[from.rank] ?? 0, link.room);
    const passed = Array.from({ length: between }, (_, step) =>
      add({ along: 0, across: 0 }, from.rank + 1 + step)
    );
    [from, ...passed, to].reduce((last, next) => {
      last.after.push(next);
      next.before.push(last);
      return next;
    });
    return passed;
  });

  const filled = layers.filter(Boolean);
  filled.forEach(slots => align(slots, () => 0, false));
  for (const reorder of [true, true, false]) {
    [...filled]
      .reverse()
      .forEach(slots => align(slots, slot => middleOf(slot.after, slot), reorder));
    filled.forEach(slots => align(slots, slot => middleOf(slot.before, slot), reorder));
  }

  const spans: [number, number][] = [];
  let [length, next, low, high] = [0, 0, Infinity, -Infinity];
  layers.forEach((slots, rank) => {
    length = next + slots.reduce((most, slot) => Math.max(most, slot.size.along), 0);
    spans[rank] = [next, length];
    next = length + Math.max(GAP.along, gaps[rank] ?? 0);
    for (const slot of slots) {
      low = Math.min(low, slot.centre - slot.size.across / 2);
      high = Math.max(high, slot.centre + slot.size.across / 2);
    }
  });
  return {
    size: { along: length, across: Math.max(0, high - low) },
    corners: boxes.map(({ rank, size, centre }) => ({
      along: (spans[rank][0] + spans[rank][1] - size.along) / 2,
      across: centre - size.across / 2 - low
    })),
    routes: bends.map(slots =>
      slots.flatMap(slot => spans[slot.rank].map(along => ({ along, across: slot.centre - low })))
    )
  };
}

/** The longest way to each box. Folded groups can form a cycle, which breaks at its first box. */
function rank(count: number, links: Link[]): number[] {
  const next = Array.from({ length: count }, (): number[] => []);
  const waiting = new Array<number>(count).fill(0);
  for (const { from, to } of links) {
    next[from].push(to);
    waiting[to]++;
  }
  const sources = [...waiting.keys()].filter(box => !waiting[box]);
  const ranks = new Array<number>(count).fill(0);
  const reached = new Set(sources);
  const queue = [...sources];
  for (let done = 0, first = 0; done < count; done++) {
    if (done === queue.length) {
      while (reached.has(first)) first++;
      reached.add(first);
      queue.push(first);
    }
    const box = queue[done];
    for (const to of next[box]) {
      if (reached.has(to)) continue;
      ranks[to] = Math.max(ranks[to], ranks[box] + 1);
      if (--waiting[to] === 0) {
        reached.add(to);
        queue.push(to);
      }
    }
  }
  for (const box of sources.filter(box => next[box].length)) {
    ranks[box] = next[box].reduce((least, to) => Math.min(least, ranks[to]), Infinity) - 1;
  }
  return ranks;
}

function middleOf(neighbours: Slot[], slot: Slot): number {
  if (!neighbours.length) return slot.centre;
  return neighbours.reduce((sum, each) => sum + each.centre, 0) / neighbours.length;
}

/** Moves slots as near to where they wish to be as they can get without overlapping. */
function align(slots: Slot[], wish: (slot: Slot) => number, reorder: boolean): void {
  const wishes = new Map(slots.map(slot => [slot, wish(slot)]));
  if (reorder) slots.sort((a, b) => wishes.get(a)! - wishes.get(b)!);
  // Slots that would collide merge into a block, which lies at the mean of their wishes.
  const blocks: { sum: number; count: number }[] = [];
  let taken = 0;
  const offsets = slots.map(slot => {
    const offset = taken + slot.size.across / 2;
    taken += slot.size.across + GAP.across;
    const block = { sum: wishes.get(slot)! - offset, count: 1 };
    for (let last; (last = blocks.at(-1)) && last.sum / last.count > block.sum / block.count;) {
      block.sum += last.sum;
      block.count += last.count;
      blocks.pop();
    }
    blocks.push(block);
    return offset;
  });
  let index = 0;
  for (const { sum, count } of blocks) {
    for (const end = index + count; index < end; index++) {
      slots[index].centre = sum / count + offsets[index];
    }
  }
}
