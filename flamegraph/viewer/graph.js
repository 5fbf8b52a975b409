// The graph in its window: what is in view, and scrolling.

import { html } from './dom.js';
import { Layout } from './layout.js';
import { mostReadableRow } from './opening.js';
import { AXIS_HEIGHT, MARGIN, Painter } from './painter.js';

const EDGE = 6;
/** Rows grow by up to this factor when there is room for all of them. */
const MOST_ROW_GROWTH = 1.5;
/** How many callers of a zoomed frame stay in view. */
const CONTEXT_ROWS = 3;

/** @typedef {import('./layout.js').Box} Box */

export class Graph {
  /**
   * @param {import('./session.js').Session} session
   * @param {import('./theme.js').Theme} theme
   */
  constructor(session, theme) {
    this.session = session;
    const canvas = html('canvas');
    this.painter = new Painter(session, theme, canvas);
    // The canvas stays put. An empty element above it gives the browser something to scroll.
    this.spacer = html('div');
    this.scroller = html('div', { id: 'scroller', tabindex: '-1' }, this.spacer);
    this.element = html('div', { id: 'graph' }, canvas, this.scroller);
    this.width = 0;
    this.height = 0;
    this.rowHeight = session.settings.rowHeight;
    this.contentHeight = 0;
    /** How many rows the scene has before any zoom, which keeps rows in place during one. */
    this.sceneRows = 0;
    /** How far a low graph is raised towards the middle of the window. */
    this.lift = 0;
    this.paintedAt = -1;
    this.layout = new Layout({ parts: [], extent: 1 }, this.viewport());
    /** @type {Box | undefined} */
    this.hovered = undefined;
    /** What the last update saw, to tell what has changed. */
    this.last = { ...this.subject(), shape: {}, icicle: false };
    /** @type {(box: Box | undefined) => void} */
    this.onHover = () => {};
    this.scroller.addEventListener('scroll', () => {
      if (this.scroller.scrollTop !== this.paintedAt && !this.isResized()) this.paint();
    });
    new ResizeObserver(() => {
      if (this.isResized()) this.update();
    }).observe(this.element);
  }

  /** A new selection weighs the same shape anew, and the window then stays where it is. */
  subject() {
    const { view, selected, state } = this.session;
    const shape = /** @type {object} */ (
      view.scene.isChart ? view.scene : view.scene.parts[0].shape
    );
    return { shape, place: view.place, selected, found: view.found, icicle: state.icicle };
  }

  focus() {
    this.scroller.focus({ preventScroll: true });
  }

  /** Since the last update. */
  isResized() {
    return this.element.clientWidth !== this.width || this.element.clientHeight !== this.height;
  }

  /** @returns {import('./layout.js').Viewport} */
  viewport() {
    const { settings, spotlight, view } = this.session;
    const { zoom, search } = view;
    const [low, high] = view.range();
    const width = Math.max(1, this.width - 2 * MARGIN);
    const minWidth = settings.minWidth * (settings.minWidthIsPercent ? width / 100 : 1);
    const marks = spotlight ?? (search?.matches.length ? search.marks : null);
    return { low, high, width, minWidth, crowds: settings.crowds, zoom, marks };
  }

  topEdge() {
    const { hasClock, divider } = this.session.view.scene;
    return EDGE + (hasClock || divider ? AXIS_HEIGHT : 0);
  }

  rowsInView() {
    return Math.floor((this.height - this.topEdge() - EDGE) / this.rowHeight);
  }

  /** The scroll position, as the row at the root's side of the window; not a whole number. */
  nearestRow() {
    // A window that has grown has already been scrolled back by the browser.
    const scrollTop = this.isResized() ? this.paintedAt : this.scroller.scrollTop;
    const fromRoot = this.last.icicle ? scrollTop : this.contentHeight - this.height - scrollTop;
    return this.layout.firstRow + fromRoot / this.rowHeight;
  }

  /** @param {number} row */
  scrollToRow(row) {
    const fromRoot = Math.round((row - this.layout.firstRow) * this.rowHeight);
    this.scroller.scrollTop = this.last.icicle
      ? fromRoot
      : this.contentHeight - this.height - fromRoot;
  }

  /**
   * The top of a row, in the window.
   * @param {number} row
   * @param {number} scrollTop
   */
  yOf(row, scrollTop = this.scroller.scrollTop) {
    const fromRoot = (row - this.layout.firstRow) * this.rowHeight;
    const flameTop = this.contentHeight - EDGE - this.lift - this.rowHeight - fromRoot;
    return (this.last.icicle ? this.topEdge() + fromRoot : flameTop) - Math.round(scrollTop);
  }

  /**
   * @param {number} clientX
   * @param {number} clientY
   */
  boxAt(clientX, clientY) {
    const { left, top } = this.element.getBoundingClientRect();
    if (clientY - top < this.topEdge() - EDGE) return undefined;
    const rowsDown = Math.floor((clientY - top - this.yOf(0)) / this.rowHeight);
    return this.layout.boxAt(clientX - left - MARGIN, this.last.icicle ? rowsDown : -rowsDown);
  }

  /**
   * In the window.
   * @param {Box} box
   */
  centerOf(box) {
    const { left, top } = this.element.getBoundingClientRect();
    return [left + MARGIN + box.x + box.width / 2, top + this.yOf(box.row) + this.rowHeight / 2];
  }

  /** Where a new scene or zoom starts out. */
  openingRow() {
    const { view, profile } = this.session;
    const { zoom } = view;
    const box = zoom && this.layout.boxOf(zoom);
    const rows = this.rowsInView();
    if (box)
      return box.row - (box.part.role === 'callers' ? rows - 1 - CONTEXT_ROWS : CONTEXT_ROWS);
    if (view.isMerged()) {
      return -Math.max(Math.round(rows / 3), rows - this.layout.endRow);
    }
    return mostReadableRow(this.layout, profile.names, rows);
  }

  /**
   * The box that the user is about: the selected one, or the function between callers and callees.
   */
  focusedBox() {
    const { selected, view } = this.session;
    const frame = selected ?? (view.isMerged() && { part: view.scene.parts[0], node: 0 });
    return frame ? this.layout.boxOf(frame) : undefined;
  }

  /**
   * The nearest scroll position that shows the focused box.
   * @param {number} row
   */
  revealingRow(row) {
    const box = this.focusedBox();
    if (!box) return row;
    const rows = this.rowsInView();
    const slack = Math.min(CONTEXT_ROWS, Math.floor(rows / 3));
    return Math.min(box.row - slack, Math.max(row, box.row + 1 + slack - rows));
  }

  /**
   * The same row, unless that would leave most of what a search found out of view.
   * @param {number} row
   */
  rowWithMatches(row) {
    const rows = this.rowsInView();
    let seen = 0;
    for (const box of this.layout.boxes) {
      if (box.marked) seen += box.row >= row && box.row < row + rows ? box.width : -box.width / 4;
    }
    return seen >= 0 ? row : mostReadableRow(this.layout, this.session.profile.names, rows);
  }

  /** @param {number} rows */
  fitRows(rows) {
    const { rowHeight, fixedRowHeight } = this.session.settings;
    const room = this.height - this.topEdge() - EDGE;
    const most = fixedRowHeight ? rowHeight : rowHeight * MOST_ROW_GROWTH;
    this.rowHeight = Math.floor(Math.max(rowHeight, Math.min(room / rows, most)));
    const spare = room - rows * this.rowHeight;
    this.lift = spare > room / 4 ? Math.round(spare / 2) : 0;
  }

  update() {
    const { view, selected } = this.session;
    const { last } = this;
    let row = this.nearestRow();
    const wasUnseen = !this.height;
    const focus = this.element.clientHeight < this.height && this.focusedBox();
    const mayLoseFocus = focus && focus.row + 1 > row && focus.row < row + this.rowsInView();
    this.width = this.element.clientWidth;
    this.height = this.element.clientHeight;
    this.layout = new Layout(view.scene, this.viewport());
    this.hovered = undefined;
    this.last = this.subject();

    const moved = wasUnseen || this.last.shape !== last.shape || view.place !== last.place;
    const rows = this.layout.endRow - this.layout.firstRow;
    if (this.last.shape !== last.shape || !(view.zoom || view.isMagnified())) this.sceneRows = rows;
    this.fitRows(Math.max(rows, this.sceneRows));
    this.contentHeight = Math.max(this.height, this.topEdge() + rows * this.rowHeight + EDGE);
    this.spacer.style.height = `${this.contentHeight}px`;
    if (moved) row = this.openingRow();
    else if (view.found !== last.found) row = this.rowWithMatches(row);
    if ((selected && selected !== last.selected) || mayLoseFocus) row = this.revealingRow(row);
    this.scrollToRow(row);
    this.paint();
  }

  /** @param {Box | undefined} box */
  hover(box) {
    if (box === this.hovered) return;
    this.hovered = box;
    this.scroller.style.cursor = box ? 'pointer' : '';
    this.onHover(box);
    this.paint();
  }

  paint() {
    const { painter, layout, rowHeight, session } = this;
    const { scrollTop } = this.scroller;
    const height = rowHeight - Number(rowHeight > 2);
    this.paintedAt = scrollTop;
    painter.begin(this.width, this.height);
    if (session.view.scene.hasClock) painter.paintGrid(layout.viewport, this.height);
    const rootTop = this.yOf(0, scrollTop);
    const step = this.last.icicle ? rowHeight : -rowHeight;
    const ends = [-rowHeight, this.height].map((y) => (y - rootTop) / step);
    const firstRow = Math.max(layout.firstRow, Math.ceil(Math.min(...ends)));
    const length = Math.min(layout.endRow, Math.ceil(Math.max(...ends))) - firstRow;
    const tops = Array.from({ length }, (_, i) => rootTop + (firstRow + i) * step);
    painter.paintBoxes(layout, firstRow, tops, height);
    const selected = session.selected && layout.boxOf(session.selected);
    if (selected) painter.outline(selected, this.yOf(selected.row), height, painter.ink(0), 1.5);
    const { hovered } = this;
    if (hovered) painter.outline(hovered, this.yOf(hovered.row), height, painter.ink(0.2), 1);
    if (session.view.scene.hasClock) painter.paintAxis(layout.viewport);
    painter.paintDivider(layout.viewport, this.height);
  }
}
