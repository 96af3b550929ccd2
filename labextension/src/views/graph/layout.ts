/** Lays out each open group by itself, and then as one box among its neighbours. */
import type { Edge, GraphNode } from '../../api/types';
import { shortened } from '../format';
import type { Branch } from '../groups';
import { layer, type Extent } from './layers';

export interface Point {
  x: number;
  y: number;
}
export interface Size {
  width: number;
  height: number;
}
export type Box = Point & Size;

export interface Line {
  path: string;
  arrow: string;
  label: string;
  middle: Point;
}

export interface Layout extends Size {
  /** By branch id, each group before what it holds. */
  boxes: Map<string, Box>;
  lines: Line[];
}

export const LONGEST_NAME = 34;
export const LONGEST_LABEL = 24;
export const GROUP_HEADER = 28;
const PADDING = 12;
const NODE_HEIGHT = 44;

type Item = Branch<GraphNode>;
type Route = { from: Item; to: Item; labels: Set<string>; bends: Point[]; labelled: number };
/** The links among one group's members, each with the routes that follow it. */
type Links = Map<string, { from: Item; to: Item; routes: Route[] }>;

export function layOut(
  top: Item[],
  edges: Edge[],
  isFolded: (id: string) => boolean,
  downward: boolean
): Layout {
  const toExtent = ({ x, y }: Point): Extent =>
    downward ? { along: y, across: x } : { along: x, across: y };
  const toPoint = ({ along, across }: Extent): Point =>
    downward ? { x: across, y: along } : { x: along, y: across };
  const isOpen = (item: Item) => !!item.group && !isFolded(item.id);
  const { routes, linksIn } = findRoutes(top, edges, isOpen);
  const boxes = new Map<string, Box>();

  // Within an open group a line goes straight, and only bends once it is outside.
  const border = (group: Item, task: Item, far: number): Point[] => {
    if (group === task) return [];
    const [outer, inner] = [group, task].map(each =>
      toExtent(sideOf(boxes.get(each.id)!, far, downward))
    );
    return [toPoint({ along: outer.along, across: inner.across })];
  };

  /** Returns the size of `items`, and the function that puts them at an origin. */
  const arrange = (items: Item[], holder: string): Size & { put(origin: Point): void } => {
    const insides = items.map(item => (isOpen(item) ? arrange(item.children, item.id) : null));
    const sizes = items.map((item, index) => sizeOf(item, insides[index]));
    const indexes = new Map(items.map((item, index) => [item, index]));
    const links = [...(linksIn.get(holder)?.values() ?? [])];
    const layered = layer(
      sizes.map(({ width, height }) => toExtent({ x: width, y: height })),
      links.map(link => ({
        from: indexes.get(link.from)!,
        to: indexes.get(link.to)!,
        room: link.routes.reduce((most, route) => Math.max(most, labelRoom(route, downward)), 0)
      }))
    );
    const put = (origin: Point) => {
      const at = (extent: Extent) => ({
        x: origin.x + toPoint(extent).x,
        y: origin.y + toPoint(extent).y
      });
      items.forEach((item, index) => {
        const [corner, inside] = [at(layered.corners[index]), insides[index]];
        boxes.set(item.id, { ...corner, ...sizes[index] });
        inside?.put({
          x: corner.x + (sizes[index].width - inside.width) / 2,
          y: corner.y + GROUP_HEADER
        });
      });
      links.forEach((link, index) =>
        link.routes.forEach(route => {
          route.bends = [
            ...border(link.from, route.from, 1),
            ...layered.routes[index].map(at),
            ...border(link.to, route.to, 0)
          ];
          route.labelled = link.from === route.from ? 0 : 1;
        })
      );
    };
    const { x, y } = toPoint(layered.size);
    return { width: x, height: y, put };
  };

  const { put, ...size } = arrange(top, '');
  put({ x: 0, y: 0 });
  return { ...size, boxes, lines: routes.map(route => lineOf(route, boxes, downward)) };
}

/** Joins what is in sight: a folded group stands for its tasks. */
function findRoutes(top: Item[], edges: Edge[], isOpen: (item: Item) => boolean) {
  const lineage = new Map<string, Item[]>();
  const visit = (items: Item[], above: Item[]) => {
    for (const item of items) {
      if (isOpen(item)) visit(item.children, [...above, item]);
      else item.tasks.forEach(task => lineage.set(task.task_id, [...above, item]));
    }
  };
  visit(top, []);

  const routes = new Map<string, Route>();
  const linksIn = new Map<string, Links>();
  const pair = (from: Item, to: Item) => `${from.id}\n${to.id}`;
  for (const edge of edges) {
    const [up, down] = [lineage.get(edge.upstream), lineage.get(edge.downstream)];
    const depth = up && down ? up.findIndex((item, level) => item !== down[level]) : -1;
    if (!up || !down || depth < 0) continue;
    const [from, to] = [up.at(-1)!, down.at(-1)!];
    const route = ensure(routes, pair(from, to), () => {
      const made: Route = { from, to, labels: new Set(), bends: [], labelled: 0 };
      const links = ensure(linksIn, up[depth - 1]?.id ?? '', (): Links => new Map());
      ensure(links, pair(up[depth], down[depth]), () => ({
        from: up[depth],
        to: down[depth],
        routes: []
      })).routes.push(made);
      return made;
    });
    if (edge.label) route.labels.add(edge.label);
  }
  return { routes: [...routes.values()], linksIn };
}

function ensure<V>(map: Map<string, V>, key: string, make: () => NoInfer<V>): V {
  if (!map.has(key)) map.set(key, make());
  return map.get(key)!;
}

function sizeOf(item: Item, inside: Size | null): Size {
  const operator = item.group ? '' : item.tasks[0].operator;
  const room = (text: string, letter: number) => 52 + letter * shortened(text, LONGEST_NAME).length;
  const width = Math.max(136, room(item.label, 7.4), room(operator, 6));
  if (!inside) return { width, height: NODE_HEIGHT };
  return {
    width: Math.max(width, inside.width + 2 * PADDING),
    height: inside.height + GROUP_HEADER + PADDING
  };
}

function labelOf(route: Route): string {
  return [...route.labels].join(', ');
}

function labelRoom(route: Route, downward: boolean): number {
  if (!route.labels.size) return 0;
  return downward ? 56 : 40 + 6.6 * shortened(labelOf(route), LONGEST_LABEL).length;
}

/** The middle of the side where lines enter (0) or leave (1). */
function sideOf({ x, y, width, height }: Box, far: number, downward: boolean): Point {
  return downward
    ? { x: x + width / 2, y: y + height * far }
    : { x: x + width * far, y: y + height / 2 };
}

function lineOf(route: Route, boxes: Map<string, Box>, downward: boolean): Line {
  const side = (item: Item, far: number) => sideOf(boxes.get(item.id)!, far, downward);
  const points = [side(route.from, 1), ...route.bends, side(route.to, 0)];
  const halfway = (a: Point, b: Point) => ({ x: (a.x + b.x) / 2, y: (a.y + b.y) / 2 });
  const curves = points.slice(1).map((to, index) => {
    const from = points[index];
    const { x, y } = halfway(from, to);
    const pulls = downward ? [from.x, y, to.x, y] : [x, from.y, x, to.y];
    return `C${pulls.join(' ')} ${to.x} ${to.y}`;
  });
  const path = `M${points[0].x} ${points[0].y}${curves.join('')}`;
  const tip = points.at(-1)!;
  const arrow = `M${tip.x} ${tip.y}${downward ? 'l-4 -7h8z' : 'l-7 -4v8z'}`;
  return {
    path,
    arrow,
    label: labelOf(route),
    middle: halfway(points[route.labelled], points[route.labelled + 1])
  };
}
