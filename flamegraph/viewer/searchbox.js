// The search field and its buttons.

import { button, html, icon, setPressed } from './dom.js';
import { formatCount, formatFineShare } from './format.js';
import { isVanished } from './scene.js';

/** A match that is narrower than this is zoomed in on. */
const VISIBLE_WIDTH = 12;
/** Less than this in hidden frames does not change the share that is shown. */
const LEAST_HIDDEN_SHARE = 0.0005;

export class SearchBox {
  /**
   * @param {import('./session.js').Session} session
   * @param {import('./graph.js').Graph} graph
   */
  constructor(session, graph) {
    this.session = session;
    this.graph = graph;
    this.input = html('input', {
      id: 'search',
      placeholder: 'Search by regex',
      'aria-label': 'Search by regular expression',
      spellcheck: 'false',
      autocomplete: 'off',
    });
    this.result = html('output', { id: 'matched' });
    const matchCase = () => session.toggle('matchCase');
    this.matchCase = button({ id: 'match-case', title: 'Match case' }, matchCase, 'Aa');
    this.steps = [
      button(
        { id: 'previous', title: 'Previous match (N)' },
        () => this.step(-1),
        icon('m4 10 4-4 4 4'),
      ),
      button({ id: 'next', title: 'Next match (n)' }, () => this.step(1), icon('m4 6 4 4 4-4')),
    ];
    this.element = html(
      'div',
      { id: 'search-box', role: 'search' },
      icon('M7 2.5a4.5 4.5 0 1 0 0 9a4.5 4.5 0 1 0 0-9M10.5 10.5 14 14'),
      this.input,
      this.result,
      ...this.steps,
      this.matchCase,
    );

    // Back undoes a whole search, not each letter of it.
    this.input.addEventListener('input', () => {
      session.change({ search: this.input.value }, !session.state.search);
    });
    this.input.addEventListener('keydown', (event) => {
      if (event.key === 'Enter') this.step(event.shiftKey ? -1 : 1);
      if (event.key !== 'Escape') return;
      session.change({ search: '' });
      this.input.blur();
    });
  }

  focus() {
    this.input.focus();
    this.input.select();
  }

  /** @param {1 | -1} direction */
  step(direction) {
    const { session, graph } = this;
    const match = session.search?.step(direction);
    if (!match) return;
    if ((graph.layout.boxOf(match)?.width ?? 0) < VISIBLE_WIDTH) {
      const unzoomed = (match.part.size[match.node] / session.scene.extent) * graph.width;
      const isDrawn = unzoomed >= Math.max(VISIBLE_WIDTH, graph.layout.viewport.minWidth);
      session.zoomTo(isDrawn ? null : match);
    }
    session.select(match);
  }

  update() {
    const { search, state, maker } = this.session;
    if (this.input.value !== state.search) this.input.value = state.search;
    setPressed(this.matchCase, state.matchCase);
    for (const step of this.steps) step.hidden = !search?.matches.length;
    this.result.title = search?.literal ? 'Looked for as it is, not as a regular expression' : '';
    if (!search || !(search.matches.length || search.weight)) {
      this.result.replaceChildren(search ? 'no match' : '');
      return;
    }
    const count = formatCount(search.matches.length);
    const place = search.current < 0 ? `in ${count}` : `${search.current + 1}/${count}`;
    /** @param {number} weight */
    const share = (weight) => formatFineShare(weight, maker.fullWeight);
    if (!search.matches.length) {
      this.result.replaceChildren(html('b', {}, share(search.weight)), ' hidden');
      return;
    }
    const hidden = search.weight - search.shownWeight;
    const rest = hidden >= LEAST_HIDDEN_SHARE * maker.fullWeight ? `, ${share(hidden)} hidden` : '';
    const shown = search.matches.every(isVanished) ? 'vanished' : share(search.shownWeight);
    this.result.replaceChildren(html('b', {}, shown), ` ${place}`, html('span', {}, rest));
  }
}
