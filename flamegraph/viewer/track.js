// One row of the time strip: its bars, and the dragging that selects a range.

import { hex, mix } from './colors.js';
import { fitCanvas, html } from './dom.js';

/** A press that moves further is a drag. */
const SLACK_PIXELS = 4;
/** How near to an end of the range a press takes hold of it. */
const GRIP_PIXELS = 6;

/** @typedef {import('./activity.js').Bars} Bars */

export class Track {
  /**
   * @param {import('./session.js').Session} session
   * @param {import('./theme.js').Theme} theme
   * @param {() => import('./activity.js').Activity} activity
   */
  constructor(session, theme, activity) {
    this.session = session;
    this.theme = theme;
    this.activity = activity;
    this.canvas = html('canvas');
    this.window = html('div', { class: 'window', hidden: '' });
    this.element = html('div', { class: 'track' }, this.canvas, this.window);
    /** @type {Bars | undefined} */
    this.bars = undefined;
    /** @type {{x: number, anchor: number, length: number, dragging: boolean} | null} */
    this.press = null;

    this.element.addEventListener('pointerdown', (event) => this.begin(event));
    this.element.addEventListener('pointermove', (event) => this.move(event));
    this.element.addEventListener('pointerup', (event) => this.end(event));
    this.element.addEventListener('pointercancel', () => (this.press = null));
    // After a quick swipe the browser would glide on unseen, and take the next tap to mean "stop".
    this.element.addEventListener('touchmove', (event) => {
      if (this.press?.dragging && event.cancelable) event.preventDefault();
    });
  }

  /** @param {number} clientX */
  timeAt(clientX) {
    const { left, width } = this.element.getBoundingClientRect();
    return Math.max(0, Math.min(1, (clientX - left) / width)) * this.activity().clock.span;
  }

  /**
   * What a drag from here holds: the whole range (with its length), or one end (the anchor is the
   * other, or this place for a new range).
   * @param {number} clientX
   */
  gripAt(clientX) {
    const { hasRange, from, to, span } = this.session.view.figures.selection;
    const time = this.timeAt(clientX);
    const grip = Math.min((GRIP_PIXELS * span) / this.element.clientWidth, (to - from) / 3);
    if (hasRange && Math.abs(time - from) < grip)
      return { anchor: to, length: 0, cursor: 'ew-resize' };
    if (hasRange && Math.abs(time - to) < grip)
      return { anchor: from, length: 0, cursor: 'ew-resize' };
    const isInside = hasRange && time > from && time < to;
    if (isInside) return { anchor: time - from, length: to - from, cursor: 'grab' };
    return { anchor: time, length: 0, cursor: '' };
  }

  /** @param {PointerEvent} event */
  begin({ button, clientX, pointerId }) {
    if (button) return;
    this.press = { x: clientX, ...this.gripAt(clientX), dragging: false };
    this.element.setPointerCapture(pointerId);
  }

  /** @param {PointerEvent} event */
  move({ clientX }) {
    const { press, session } = this;
    if (!press) this.element.style.cursor = this.gripAt(clientX).cursor;
    if (!press || (!press.dragging && Math.abs(clientX - press.x) <= SLACK_PIXELS)) return;
    const { anchor, length, dragging } = press;
    const time = this.timeAt(clientX);
    // Back undoes a whole drag.
    if (length) session.selectTime(time - anchor, length, !dragging);
    else session.selectTime(Math.min(time, anchor), Math.abs(time - anchor), !dragging);
    press.dragging = true;
  }

  /** @param {PointerEvent} event */
  end({ clientX }) {
    const { press, bars } = this;
    this.press = null;
    if (!press || press.dragging || press.length || !bars) return;
    const [from, length] = this.activity().spikeAt(bars, this.timeAt(clientX));
    this.session.selectTime(from, length);
  }

  showRange() {
    const { hasRange, from, to, span } = this.session.view.figures.selection;
    this.window.hidden = !hasRange;
    this.window.style.left = `${(100 * from) / span}%`;
    this.window.style.width = `${(100 * (to - from)) / span}%`;
  }

  /**
   * @param {Bars} bars
   * @param {number} tallest the weight that fills the height
   * @param {number} markColor
   * @param {[number, number]} size in pixels
   */
  paint(bars, tallest, markColor, [width, height]) {
    this.bars = bars;
    const { step, clock } = this.activity();
    const { paper, dark } = this.theme;
    const context = fitCanvas(this.canvas, width, height);
    const ink = dark ? 0x8793a5 : 0x8e9bb0;
    const scale = devicePixelRatio;
    /** @type {(bar: number) => number} */
    const edge = (bar) =>
      Math.round(Math.min(1, (bar * step) / clock.span) * width * scale) / scale;
    const gap = (width * step) / clock.span >= 6 ? 1 : 0;
    const isMarking = markColor >= 0;
    /** @type {[Float64Array, number][]} */
    const layers = [
      [bars.all, mix(ink, paper, 0.75)],
      [bars.running, mix(ink, paper, isMarking ? 0.55 : 0.15)],
      [bars.marked, markColor],
    ];
    for (const [weights, color] of layers.slice(0, isMarking ? 3 : 2)) {
      context.fillStyle = hex(color);
      weights.forEach((weight, bar) => {
        if (!weight) return;
        // The last bar is shorter than the others.
        const share = Math.max(0.5, Math.min(1, clock.span / step - bar));
        const tall = Math.max(1, Math.min(height, Math.round((height * weight) / share / tallest)));
        context.fillRect(edge(bar), height - tall, edge(bar + 1) - edge(bar) - gap, tall);
      });
    }
  }
}
