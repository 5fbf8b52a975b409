// The search field and its buttons.

import { button, html, icon, setPressed } from './dom.js';

/** A match that is narrower than this is zoomed in on. */
const VISIBLE_WIDTH = 12;

export class SearchBox {
  /**
   * @param {import('./session.js').Session} session
   * @param {import('./graph.js').Graph} graph
   * @param {import('./pointer.js').Pointer} pointer
   */
  constructor(session, graph, pointer) {
    this.session = session;
    this.graph = graph;
    this.input = html('input', {
      id: 'search',
      placeholder: 'Search by name or regex',
      'aria-label': 'Search by name or regular expression',
      spellcheck: 'false',
      autocomplete: 'off',
      autocapitalize: 'off',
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
      if (event.key === 'Enter' && session.view.search?.matches.length) {
        // The graph takes the keys, so that n goes on to the next match.
        graph.focus();
        this.step(event.shiftKey ? -1 : 1);
        pointer.describeSelected();
      }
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
    const match = session.view.search?.step(direction);
    if (!match) return;
    if ((graph.layout.boxOf(match)?.width ?? 0) < VISIBLE_WIDTH) {
      const unzoomed = (match.part.size[match.node] / session.view.scene.extent) * graph.width;
      const isDrawn = unzoomed >= Math.max(VISIBLE_WIDTH, graph.layout.viewport.minWidth);
      session.zoomTo(isDrawn ? { part: session.view.scene.parts[0], node: 0 } : match);
    }
    session.select(match);
    this.update();
  }

  update() {
    const { view, state } = this.session;
    const { search } = view;
    if (this.input.value !== state.search) this.input.value = state.search;
    setPressed(this.matchCase, state.matchCase);
    for (const step of this.steps) step.hidden = !search?.matches.length;
    this.result.title = search?.literal ? 'Looked for as it is, not as a regular expression' : '';
    const [share, count, hidden] = view.readings.matched();
    this.result.replaceChildren(share && html('b', {}, share), count, hidden);
  }
}
