// The heaviest functions, above the graph.

import { hex } from './colors.js';
import { button, html, setPressed } from './dom.js';
import { shorten } from './label.js';
import { withoutAnnotation } from './names.js';

/** Of the 12 px fixed-width font that the style sheet gives names. */
export const CODE_LETTER_WIDTH = 7.25;

/**
 * Has an element light up a function's frames while the pointer is on it.
 * @param {import('./session.js').Session} session
 * @param {HTMLElement} element
 * @param {string} owner
 */
export function spotlightOnHover(session, element, owner) {
  element.addEventListener('mouseenter', () => session.shineOn(owner));
  element.addEventListener('mouseleave', () => session.shineOn(''));
}

export class Leaders {
  /** @param {import('./session.js').Session} session */
  constructor(session) {
    this.session = session;
    this.cards = session.settings.leaders.map(({ name, figure, bar, color }) => {
      const label = html('span', { class: 'name' });
      const filling = html('span');
      filling.style.width = `${100 * bar}%`;
      filling.style.background = hex(color);
      const element = button(
        { class: 'leader', title: `${name}\nClick for its callers and callees` },
        () => session.toggleFunction(name),
        label,
        html('b', {}, figure),
        html('span', { class: 'bar' }, filling),
      );
      spotlightOnHover(session, element, name);
      return { name, label, element };
    });
    this.element = html('div', { id: 'leaders' }, ...this.cards.map((card) => card.element));
    new ResizeObserver(() => this.fitNames()).observe(this.element);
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
    for (const card of this.cards)
      setPressed(card.element, card.name === this.session.state.function);
  }
}
