// The table of functions by self and total weight.

import { button, html, setPressed } from './dom.js';
import { prominence } from './figures.js';
import { formatCount, formatShare } from './format.js';
import { elide, shorten } from './label.js';
import { CODE_LETTER_WIDTH, functionColor, spotlightOnHover } from './leaders.js';
import { withoutAnnotation } from './names.js';
import { changeFigure, changeMargin } from './noise.js';

const MOST_ROWS = 200;
/** What a row needs beside the name, in pixels: for each figure or change, and for the rest. */
const [FIGURE_WIDTH, CHANGE_WIDTH, OTHER_WIDTH] = [70, 104, 35];

/** @typedef {import('./figures.js').Rank} Rank */
/** @typedef {'self' | 'running' | 'waiting' | 'total'} Column */

/** @type {Record<Column, {label: string, value(rank: Rank): number, order(rank: Rank): number}>} */
const COLUMNS = {
  self: { label: 'Self', value: (it) => it.self, order: prominence },
  running: {
    label: 'Running',
    value: (it) => it.self - it.waiting,
    order: (it) => it.self - it.waiting,
  },
  waiting: { label: 'Waiting', value: (it) => it.waiting, order: (it) => it.waiting - it.idle },
  total: { label: 'Total', value: (it) => it.total, order: (it) => Math.abs(it.total) },
};

/**
 * Orders the functions whose change is within the noise.
 * @param {Rank} rank
 */
function sizeOf({ changes }) {
  return changes ? changes.self.before + changes.self.after : 0;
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
    /** @type {unknown[]} what the rows were made for */
    this.shown = [];
    /** @type {Map<HTMLElement, string>} the function of each row */
    this.functions = new Map();
    this.sorters = /** @type {Column[]} */ (Object.keys(COLUMNS)).map((column) => {
      const sort = () => {
        this.order = column;
        this.update();
      };
      return { column, element: button({ id: `by-${column}`, title: `Sort by ${column}` }, sort) };
    });
    this.count = html('span');
    this.rows = html('div', { id: 'rows' });
    const head = html(
      'div',
      { id: 'table-head' },
      ...this.sorters.map((it) => it.element),
      this.count,
    );
    this.element = html('aside', { id: 'table', hidden: '' }, head, this.rows);
    new ResizeObserver(() => this.update()).observe(this.element);
  }

  /** @returns {Column[]} */
  columns() {
    const { waiting, before } = this.session.view.figures;
    return waiting && !before ? ['self', 'running', 'waiting', 'total'] : ['self', 'total'];
  }

  ranks() {
    const { view, state, profile } = this.session;
    const { found } = view;
    const owners = found && new Set(profile.names.functions.filter((_, id) => found.ofName[id]));
    const [first, second] = [
      COLUMNS[this.order],
      this.order === 'self' ? COLUMNS.total : COLUMNS.self,
    ];
    return view.figures
      .ranks(state.own ? 'own' : 'all')
      .filter((rank) => !owners || owners.has(rank.owner))
      .sort(
        (a, b) =>
          first.order(b) - first.order(a) ||
          b.idle - a.idle ||
          second.order(b) - second.order(a) ||
          sizeOf(b) - sizeOf(a),
      );
  }

  /**
   * @param {Rank} rank
   * @param {number} room for the name, in letters
   * @param {Rank} first
   */
  row(rank, room, first) {
    const { session } = this;
    const { readings } = session.view;
    const cells = this.columns().map((column) => {
      const change = rank.changes?.[column];
      if (change) {
        return html(
          'span',
          { class: change.standsOut ? column : 'remark', title: readings.remarkOnChange(change) },
          changeFigure(change),
          html('small', { class: 'remark' }, ` ${changeMargin(change)}`),
        );
      }
      const value = COLUMNS[column].value(rank);
      const title = readings.amount(Math.abs(value));
      return html('span', { class: column, title }, readings.ofFunction(value));
    });
    const { value, order } = COLUMNS[this.order];
    const swatch = html('i', { class: 'swatch' });
    swatch.style.background = this.theme.css(functionColor(session, rank.owner, value(rank)));
    const name = session.profile.names.functionName(rank.owner);
    const note = rank.idle > rank.self / 2 && rank.idle > 0 ? ' idle' : '';
    const label = shorten(withoutAnnotation(name), room - note.length);
    const row = button(
      { class: 'row', title: elide(name, 2000), tabindex: rank === first ? '0' : '-1' },
      () => session.toggleFunction('function', rank.owner),
      ...cells,
      html(
        'span',
        { class: 'name' },
        swatch,
        label,
        note && html('span', { class: 'remark' }, note),
      ),
    );
    row.style.setProperty('--bar', formatShare(order(rank), order(first)));
    spotlightOnHover(session, row, rank.owner);
    this.functions.set(row, name);
    return row;
  }

  /** @param {number} room */
  fill(room) {
    const columns = this.columns();
    const mark = this.session.view.figures.before ? '\u0394 ' : '';
    if (!columns.includes(this.order)) this.order = 'self';
    for (const { column, element } of this.sorters) {
      element.textContent = mark + COLUMNS[column].label;
      element.hidden = !columns.includes(column);
      setPressed(element, column === this.order);
    }
    const ranks = this.ranks();
    const top = ranks.slice(0, MOST_ROWS);
    const hadFocus = this.rows.contains(document.activeElement);
    this.functions.clear();
    this.rows.replaceChildren(...top.map((rank) => this.row(rank, room, top[0])));
    if (hadFocus) this.focus();
    const count = formatCount(ranks.length);
    this.count.textContent =
      top.length < ranks.length ? `Top ${top.length} of ${count}` : `Functions: ${count}`;
  }

  focus() {
    this.rows.querySelector('button')?.focus();
  }

  update() {
    const { state, view } = this.session;
    this.element.hidden = !state.table;
    if (!state.table) return;
    const { length } = this.columns();
    const width = view.figures.noise ? CHANGE_WIDTH : FIGURE_WIDTH;
    this.element.style.setProperty('--figures', String(length));
    this.element.style.setProperty('--figure', `${width}px`);
    const room = Math.floor(
      (this.element.clientWidth - length * width - OTHER_WIDTH) / CODE_LETTER_WIDTH,
    );
    const wanted = [view.figures, view.found, state.own, this.order, this.theme.dark, room];
    if (wanted.some((it, i) => it !== this.shown[i])) {
      this.shown = wanted;
      this.fill(room);
    }
    for (const [row, name] of this.functions) setPressed(row, name === state.function);
  }
}
