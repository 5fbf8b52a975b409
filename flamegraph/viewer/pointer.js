// The mouse, the touchpad and fingers on the graph.

import { html } from './dom.js';
import { MARGIN } from './painter.js';

/** A press that moves further is a drag. */
const DRAG_PIXELS = 4;
const NARROWEST_PINCH = 20;
const WHEEL_PIXELS_PER_DOUBLING = 200;

export class Pointer {
  /**
   * @param {import('./session.js').Session} session
   * @param {import('./graph.js').Graph} graph
   * @param {import('./tooltip.js').Tooltip} tooltip
   */
  constructor(session, graph, tooltip) {
    this.session = session;
    this.graph = graph;
    this.tooltip = tooltip;
    /** @type {{x: number, y: number, dragging: boolean} | null} */
    this.press = null;
    /** @type {Map<number, number>} where each finger is, from the left */
    this.fingers = new Map();
    this.byTouch = false;

    const { scroller, spacer } = graph;
    spacer.addEventListener('pointerdown', (event) => {
      this.byTouch = event.pointerType === 'touch';
      if (this.byTouch) this.fingers.set(event.pointerId, event.clientX);
      this.press = { x: event.clientX, y: event.clientY, dragging: this.fingers.size > 1 };
    });
    for (const type of /** @type {const} */ (['pointerup', 'pointercancel'])) {
      spacer.addEventListener(type, (event) => {
        this.fingers.delete(event.pointerId);
        // The finger that stays after a pinch is far from where the press began.
        if (this.fingers.size) this.press = null;
      });
    }
    spacer.addEventListener('pointermove', (event) => this.move(event));
    spacer.addEventListener('pointerleave', () => this.leave());
    spacer.addEventListener('click', (event) => this.click(event));
    scroller.addEventListener('wheel', (event) => this.wheel(event), { passive: false });
    addEventListener('resize', () => this.leave());
  }

  leave() {
    this.graph.hover(undefined);
    this.tooltip.show(undefined);
  }

  /** For the keyboard and for fingers, neither of which hovers. */
  describeSelected() {
    const { graph, session } = this;
    const box = session.selected ? graph.layout.boxOf(session.selected) : undefined;
    const [x, y] = box ? graph.centerOf(box) : [];
    this.tooltip.show(box, x, y);
    graph.onHover(box);
  }

  /** @param {number} pixels */
  pan(pixels) {
    this.session.pan(pixels / this.graph.layout.viewport.width);
  }

  /** @param {PointerEvent} event */
  pinch({ pointerId, clientX }) {
    const { fingers } = this;
    const [still] = [...fingers].filter(([id]) => id !== pointerId).map(([, x]) => x);
    const [before, after] = [fingers.get(pointerId) ?? clientX, clientX].map((x) =>
      Math.max(NARROWEST_PINCH, Math.abs(x - still)),
    );
    fingers.set(pointerId, clientX);
    this.session.magnify(after / before, this.placeOf(still));
  }

  /** @param {PointerEvent} event */
  move(event) {
    const { clientX: x, clientY: y, buttons } = event;
    const { press, graph } = this;
    if (this.fingers.size > 1) {
      this.pinch(event);
      return;
    }
    const pressed = press && buttons & 1;
    if (pressed && (press.dragging || Math.hypot(x - press.x, y - press.y) > DRAG_PIXELS)) {
      this.leave();
      graph.scroller.scrollTop += press.y - y;
      this.pan(press.x - x);
      this.press = { x, y, dragging: true };
      return;
    }
    if (event.pointerType === 'touch') return;
    graph.hover(graph.boxAt(x, y));
    this.tooltip.show(graph.hovered, x, y);
  }

  /** @param {MouseEvent} event */
  click(event) {
    const { session, graph } = this;
    const box = graph.boxAt(event.clientX, event.clientY);
    if (this.press?.dragging) return;
    const { selected } = session;
    const link = box && session.attributesOf(box);
    if (!box) {
      if (this.byTouch) session.select(null);
    } else if (box.crowd) {
      this.enterCrowd(box, event.clientX);
    } else if (this.byTouch && (selected?.part !== box.part || selected.node !== box.node)) {
      session.select(box);
      this.describeSelected();
    } else if (link?.href && !event.ctrlKey && !event.metaKey) {
      html('a', { href: link.href, target: link.target ?? '_top', rel: 'noreferrer' }).click();
    } else {
      session.zoomTo(box);
      session.select(box);
    }
  }

  /**
   * Zooms in on the place that was clicked, far enough that its frames have labels.
   * @param {import('./layout.js').Box} crowd
   * @param {number} clientX
   */
  enterCrowd(crowd, clientX) {
    const { low, high, width } = this.graph.layout.viewport;
    const size = Math.min(crowd.part.size[crowd.node] * 10, (high - low) / 2);
    const middle = crowd.crowd > 1 ? this.placeOf(clientX) : (crowd.x + crowd.width / 2) / width;
    this.session.showRange(low + middle * (high - low) - size / 2, size, true);
  }

  /**
   * From 0 at the graph's left to 1 at its right.
   * @param {number} clientX
   */
  placeOf(clientX) {
    const { element, layout } = this.graph;
    return (clientX - element.getBoundingClientRect().left - MARGIN) / layout.viewport.width;
  }

  /** @param {WheelEvent} event a pinch arrives as Ctrl and the wheel */
  wheel(event) {
    this.leave();
    if (event.ctrlKey || event.metaKey) {
      const factor = 2 ** (-event.deltaY / WHEEL_PIXELS_PER_DOUBLING);
      this.session.magnify(factor, this.placeOf(event.clientX));
    } else if (Math.abs(event.deltaX) > Math.abs(event.deltaY) && this.session.view.isMagnified()) {
      this.pan(event.deltaX);
    } else {
      return;
    }
    event.preventDefault();
  }
}
