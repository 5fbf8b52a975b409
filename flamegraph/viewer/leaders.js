// The heaviest functions, above the graph.

import { hex } from './colors.js';
import { button, html, setPressed } from './dom.js';
import { prominence } from './figures.js';
import { formatShare } from './format.js';
import { elide, shorten } from './label.js';
import { NO_FUNCTION, withoutAnnotation } from './names.js';
import { changeFigure } from './noise.js';

/** Of the 12 px fixed-width font that the style sheet gives names. */
export const CODE_LETTER_WIDTH = 7.25;

/**
 * Has an element light up a function's frames while the pointer or the keyboard is on it.
 * @param {import('./session.js').Session} session
 * @param {HTMLElement} element
 * @param {number} owner
 */
export function spotlightOnHover(session, element, owner) {
  // A finger never leaves.
  element.addEventListener('pointerenter', (event) => {
    if (event.pointerType !== 'touch') session.shineOn(owner);
  });
  element.addEventListener(
    'focus',
    () => element.matches(':focus-visible') && session.shineOn(owner),
  );
  for (const type of ['pointerleave', 'blur']) {
    // An element that is being removed reports this in the middle of an update.
    element.addEventListener(
      type,
      () => session.spotlight && queueMicrotask(() => session.shineOn(NO_FUNCTION)),
    );
  }
}

/**
 * The colour of a function's card or row.
 * @param {import('./session.js').Session} session
 * @param {number} owner
 * @param {number} value its weight, or its change
 */
export function functionColor({ settings, profile: { names }, view }, owner, value) {
  if (!view.figures.before && settings.scheme !== 'width') {
    return names.list[names.modelOf(owner)].color;
  }
  return value > 0 ? settings.moreColor : value ? settings.lessColor : settings.neutralColor;
}

export class Leaders {
  /** @param {import('./session.js').Session} session */
  constructor(session) {
    this.session = session;
    /** @type {{name: string, label: HTMLElement, element: HTMLElement}[]} */
    this.cards = [];
    /** @type {import('./figures.js').Figures | undefined} what the cards were made for */
    this.shown = undefined;
    this.caption = html('div', { id: 'caption' });
    this.element = html('div', { id: 'leaders' });
    new ResizeObserver(() => this.fitNames()).observe(this.element);
  }

  /**
   * @param {import('./figures.js').Rank} rank
   * @param {import('./figures.js').Rank} first
   */
  card(rank, first) {
    const { session } = this;
    const { figures, readings } = session.view;
    const name = session.profile.names.functionName(rank.owner);
    const value = rank.self - rank.idle;
    const change = rank.changes?.self;
    const waiting = figures.waiting && !figures.before ? Math.max(0, rank.waiting - rank.idle) : 0;
    /** @type {(weight: number, color: number) => HTMLElement} */
    const filling = (weight, color) => {
      const element = html('span');
      element.style.width = `${(100 * weight) / prominence(first)}%`;
      element.style.background = hex(color);
      return element;
    };
    const bar = html('span', { class: 'bar' });
    if (prominence(rank) > waiting) {
      bar.append(filling(prominence(rank) - waiting, functionColor(session, rank.owner, value)));
    }
    if (waiting) bar.append(filling(waiting, session.settings.waitingColor));
    const label = html('span', { class: 'name' });
    const element = button(
      { class: 'leader', title: `${elide(name, 400)}\nClick for its callers and callees` },
      () => session.toggleFunction('function', rank.owner),
      label,
      html('b', {}, change ? changeFigure(change) : readings.ofFunction(value)),
      bar,
    );
    if (figures.waiting && !figures.before) {
      const split = `${formatShare(value - waiting, figures.whole)} running, ${formatShare(waiting, figures.whole)} waiting`;
      element.append(html('span', { class: 'remark' }, split));
    }
    if (change) element.append(html('span', { class: 'remark' }, readings.remarkOnChange(change)));
    spotlightOnHover(session, element, rank.owner);
    return { name, label, element };
  }

  fitNames() {
    const columns = this.cards.map(({ label }) =>
      Math.floor(label.clientWidth / CODE_LETTER_WIDTH),
    );
    this.cards.forEach(({ name, label }, i) => {
      label.textContent = shorten(withoutAnnotation(name), columns[i]) || '\u2026';
    });
  }

  update() {
    const { view, settings, state } = this.session;
    if (this.shown !== view.figures) {
      this.shown = view.figures;
      const { ranks, ownOnly } = view.figures.leaders(settings.tellsOwnCode);
      const [title, detail] = ranks.length
        ? view.readings.caption(ownOnly)
        : (settings.comparison?.calm ?? []);
      this.caption.replaceChildren(
        ...(title ? [html('b', {}, title), html('span', {}, detail)] : []),
      );
      this.cards = ranks.map((rank) => this.card(rank, ranks[0]));
      // The strip below must not move while it is dragged through a stretch that has no cards.
      if (!ranks.length) this.element.style.minHeight = `${this.element.offsetHeight}px`;
      this.element.replaceChildren(...this.cards.map((card) => card.element));
      this.fitNames();
    }
    for (const card of this.cards) setPressed(card.element, card.name === state.function);
  }
}
