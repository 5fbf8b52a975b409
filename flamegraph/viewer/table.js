// The table of functions by self and total weight.

import { button, html, setPressed } from './dom.js';
import { formatAmount, formatChange, formatCount, formatShare } from './format.js';
import { shorten } from './label.js';
import { CODE_LETTER_WIDTH, spotlightOnHover } from './leaders.js';
import { withoutAnnotation } from './names.js';
import { rankFunctions } from './ranking.js';

const MOST_ROWS = 200;
/** What a row needs beside the name, in pixels. */
const FIGURES_WIDTH = 175;

/** @typedef {import('./ranking.js').Rank} Rank */
/** @typedef {'self' | 'total'} Column */

/** @type {Column[]} */
const COLUMNS = ['self', 'total'];

/**
 * The weight, or its change in a differential profile.
 * @param {Rank} rank
 * @param {Column} column
 */
function measure(rank, column) {
  return column === 'self' ? rank.self - rank.selfBefore : rank.total - rank.totalBefore;
}

export class Table {
  /**
   * @param {import('./session.js').Session} session
   * @param {import('./theme.js').Theme} theme
   */
  constructor(session, theme) {
    this.session = session;
    this.theme = theme;
    /** @type {Column} */
    this.order = 'self';
    /** @type {Map<boolean, Rank[]>} by whether they are of own code only */
    this.rankings = new Map();
    /** What the rows were made for. */
    this.shown = '';

    const labels = session.profile.differential
      ? ['\u0394 Self', '\u0394 Total']
      : ['Self', 'Total'];
    this.sorters = COLUMNS.map((column, i) => {
      const sort = () => {
        this.order = column;
        this.update();
      };
      return button({ id: `by-${column}`, title: `Sort by ${column}` }, sort, labels[i]);
    });
    this.count = html('span');
    this.rows = html('div', { id: 'rows' });
    const head = html('div', { id: 'table-head' }, ...this.sorters, this.count);
    this.element = html('aside', { id: 'table', hidden: '' }, head, this.rows);
    new ResizeObserver(() => this.update()).observe(this.element);
  }

  ranks() {
    const { state, profile, maker, search } = this.session;
    let ranks = this.rankings.get(state.own);
    if (!ranks) {
      ranks = rankFunctions(state.own ? maker.ownCode().tree : profile.tree, profile.names);
      this.rankings.set(state.own, ranks);
    }
    const other = this.order === 'self' ? 'total' : 'self';
    /** @type {(a: Rank, b: Rank, column: Column) => number} */
    const compare = (a, b, column) => Math.abs(measure(b, column)) - Math.abs(measure(a, column));
    return ranks
      .filter((rank) => !search || rank.frames.some((name) => search.marks.ofName[name]))
      .sort((a, b) => compare(a, b, this.order) || compare(a, b, other));
  }

  /**
   * @param {Rank} rank
   * @param {number} columns of room for the name
   * @param {Rank} first
   */
  row(rank, columns, first) {
    const { session } = this;
    const { profile, settings, maker } = session;
    const whole = profile.tree.totalBefore[0] || maker.fullWeight;
    const cells = COLUMNS.map((column) => {
      const value = measure(rank, column);
      const text = profile.differential ? formatChange(value, whole) : formatShare(value, whole);
      const title = formatAmount(profile, settings, Math.abs(value));
      return html('span', { class: column, title }, text);
    });
    const swatch = html('i', { class: 'swatch' });
    const change = measure(rank, this.order);
    const changeColor =
      change > 0 ? settings.moreColor : change ? settings.lessColor : settings.neutralColor;
    const color = profile.differential ? changeColor : profile.names.list[rank.frames[0]].color;
    swatch.style.background = this.theme.css(color);
    const name = shorten(withoutAnnotation(rank.owner), columns);
    const row = button(
      { class: 'row', title: rank.owner },
      () => session.toggleFunction(rank.owner),
      ...cells,
      html('span', { class: 'name' }, swatch, name),
    );
    row.style.setProperty(
      '--bar',
      formatShare(Math.abs(change), Math.abs(measure(first, this.order))),
    );
    spotlightOnHover(session, row, rank.owner);
    return row;
  }

  update() {
    const { state } = this.session;
    this.element.hidden = !state.table;
    if (!state.table) return;
    const columns = Math.floor((this.element.clientWidth - FIGURES_WIDTH) / CODE_LETTER_WIDTH);
    const wanted = [state.own, state.matchCase, this.order, this.theme.dark, columns, state.search];
    if (this.shown !== String(wanted)) {
      this.shown = String(wanted);
      const ranks = this.ranks();
      const top = ranks.slice(0, MOST_ROWS);
      this.rows.replaceChildren(...top.map((rank) => this.row(rank, columns, top[0])));
      const count = formatCount(ranks.length);
      this.count.textContent =
        top.length < ranks.length
          ? `Top ${top.length} of ${count} functions`
          : `Functions: ${count}`;
      COLUMNS.forEach((column, i) => setPressed(this.sorters[i], column === this.order));
    }
    for (const row of this.rows.querySelectorAll('button'))
      setPressed(row, row.title === state.function);
  }
}
