import type { Box, Point, Size } from './layout';

const MARGIN = 24;
const SCALE = { least: 0.002, legible: 0.65, most: 3 };
const DRAG_PIXELS = 4;
const PANS: Record<string, [number, number]> = {
  ArrowLeft: [60, 0],
  ArrowRight: [-60, 0],
  ArrowUp: [0, 60],
  ArrowDown: [0, -60]
};

/** Pans and zooms a drawing by pointer, wheel and keys, without drawing it again. */
export class Camera {
  private x = 0;
  private y = 0;
  private scale = 1;
  private content: Size = { width: 0, height: 0 };
  private subject?: Box;
  private steered = false;
  private readonly ending = new AbortController();
  private readonly observer = new ResizeObserver(() => this.reframe());

  constructor(
    private readonly frame: HTMLElement,
    private readonly drawing: SVGGElement,
    wheelPans: boolean
  ) {
    const options = { signal: this.ending.signal, passive: false };
    frame.addEventListener('pointerdown', event => this.drag(event), options);
    frame.addEventListener('keydown', event => this.press(event), options);
    frame.addEventListener('wheel', event => this.wheel(event, wheelPans), options);
    this.observer.observe(frame);
  }

  dispose(): void {
    this.ending.abort();
    this.observer.disconnect();
  }

  /** Until the user steers, it shows all of the drawing, or as much around `subject` as is legible. */
  show(content: Size, subject?: Box): void {
    [this.content, this.subject] = [content, subject];
    this.reframe();
  }

  fit(): void {
    this.steered = true;
    this.centre(SCALE.least);
  }

  zoom(factor: number, about?: Point): void {
    const { x, y } = about ?? { x: this.frame.clientWidth / 2, y: this.frame.clientHeight / 2 };
    const scale = Math.min(SCALE.most, Math.max(SCALE.least, this.scale * factor));
    const change = scale / this.scale;
    this.steered = true;
    this.move(x - (x - this.x) * change, y - (y - this.y) * change, scale);
  }

  reveal(box: Box): void {
    const nearest = (offset: number, start: number, length: number, room: number) => {
      const [first, last] = [offset + start * this.scale, offset + (start + length) * this.scale];
      return first >= 0 && last <= room ? offset : offset + (room - first - last) / 2;
    };
    const { clientWidth, clientHeight } = this.frame;
    this.move(
      nearest(this.x, box.x, box.width, clientWidth),
      nearest(this.y, box.y, box.height, clientHeight)
    );
  }

  private reframe(): void {
    if (!this.frame.clientWidth) return;
    if (!this.steered) this.centre(SCALE.legible);
    if (this.subject) this.reveal(this.subject);
  }

  private centre(least: number): void {
    const { clientWidth, clientHeight } = this.frame;
    const { width, height } = this.content;
    const whole = Math.min(
      1,
      (clientWidth - 2 * MARGIN) / width,
      (clientHeight - 2 * MARGIN) / height
    );
    const scale = Math.max(least, whole);
    const start = (room: number, length: number) => Math.max(MARGIN, (room - length * scale) / 2);
    this.move(start(clientWidth, width), Math.min(start(clientHeight, height), 4 * MARGIN), scale);
  }

  private pan(x: number, y: number): void {
    this.steered = true;
    this.move(this.x + x, this.y + y);
  }

  private move(x: number, y: number, scale = this.scale): void {
    [this.x, this.y, this.scale] = [x, y, scale];
    this.drawing.setAttribute('transform', `translate(${x} ${y}) scale(${scale})`);
  }

  private drag(start: PointerEvent): void {
    if (start.button !== 0) return;
    const dragging = new AbortController();
    const options = { signal: dragging.signal };
    let last = start;
    const follow = (event: PointerEvent) => {
      const [x, y] = [event.clientX - last.clientX, event.clientY - last.clientY];
      if (last === start && Math.hypot(x, y) < DRAG_PIXELS) return;
      this.frame.setPointerCapture(event.pointerId); // So the drag doesn't end as a click on a node.
      last = event;
      this.pan(x, y);
    };
    this.frame.addEventListener('pointermove', follow, options);
    for (const end of ['pointerup', 'pointercancel']) {
      window.addEventListener(end, () => dragging.abort(), options);
    }
  }

  private wheel(event: WheelEvent, pans: boolean): void {
    if (event.ctrlKey || event.metaKey) {
      const { left, top } = this.frame.getBoundingClientRect();
      this.zoom(Math.exp(-event.deltaY / 300), { x: event.clientX - left, y: event.clientY - top });
    } else if (pans) this.pan(-event.deltaX, -event.deltaY);
    else return;
    event.preventDefault();
  }

  private press(event: KeyboardEvent): void {
    if (event.ctrlKey || event.metaKey) return;
    if (PANS[event.key]) this.pan(...PANS[event.key]);
    else if (event.key === '+' || event.key === '=') this.zoom(1.25);
    else if (event.key === '-') this.zoom(0.8);
    else if (event.key === '0') this.fit();
    else return;
    event.preventDefault();
  }
}
