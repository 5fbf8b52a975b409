// The strip of activity over time, which opens into a row for each thread.

import { Activity } from './activity.js';
import { ticksOf } from './axis.js';
import { button, html, icon, setPressed } from './dom.js';
import { sumOf } from './figures.js';
import { formatCount, formatShare } from './format.js';
import { printable } from './label.js';
import { stacksOf } from './scene.js';
import { Track } from './track.js';

const MOST_THREAD_ROWS = 100;
const POINTED_COLOR = 0xf97d1c;
/** As strip.css has them. */
const [TRACK_HEIGHT, THREAD_HEIGHT] = [28, 18];
/** The share of the recording that the first key selects. */
const FIRST_RANGE = 0.1;

/** @type {(rows: import('./activity.js').Bars[]) => number} */
const tallestOf = (rows) => Math.max(...rows.map(({ all }) => Math.max(...all)));

export class Strip {
  /**
   * @param {import('./session.js').Session} session
   * @param {import('./theme.js').Theme} theme
   * @param {import('./samples.js').Samples} clock
   */
  constructor(session, theme, clock) {
    this.session = session;
    this.theme = theme;
    this.clock = clock;
    this.width = 0;
    this.activity = new Activity(session.profile, clock, 0, session.settings.tellsWaiting);
    this.track = this.newTrack();
    const { element } = this.track;
    element.id = 'activity';
    element.tabIndex = 0;
    element.title = 'Drag to select a range of time, or click a spike (s)';
    element.setAttribute('role', 'group');
    element.setAttribute('aria-label', 'Activity over time. The arrows select a range.');
    element.addEventListener('keydown', (event) => this.key(event));

    const count = session.profile.threads.list.length;
    this.opener = button(
      { id: 'threads', title: 'A row for each thread (r)' },
      () => session.toggle('threadRows'),
      icon('m6 4 4 4-4 4'),
      count === 1 ? '1 thread' : `${formatCount(count)} threads`,
    );
    this.comparer = button(
      { id: 'compare', class: 'outlined', title: 'Compare the selection with the rest (x)' },
      () => session.toggle('compare'),
      'Compare',
    );
    this.clearer = button(
      { id: 'clear', class: 'outlined', title: 'Select the whole recording' },
      () => session.clearSelection(),
      'Clear',
    );
    this.ticks = html('div', { id: 'ticks' });
    this.threadList = html('div', { id: 'thread-rows', hidden: '' });
    /** @type {{thread: number, picker: HTMLElement, share: HTMLElement, track: Track}[]} */
    this.rows = [];
    const controls = html('div', { id: 'strip-tools' }, this.opener, this.comparer, this.clearer);
    const timeline = html('div', {}, element, this.ticks);
    const top = html('div', { class: 'strip-row' }, controls, timeline);
    this.element = html('section', { id: 'strip' }, top, this.threadList);

    /** @type {import('./scene.js').Frame | undefined} the frame that the pointer is on */
    this.pointed = undefined;
    /** @type {unknown[]} what the bars were painted for */
    this.painted = [];
    /** @type {unknown} what the threads' shares are of */
    this.measured = null;
    new ResizeObserver(() => this.resize()).observe(element);
  }

  newTrack() {
    return new Track(this.session, this.theme, () => this.activity);
  }

  resize() {
    const { session, clock } = this;
    const width = this.track.element.clientWidth;
    if (width === this.width || !width) return;
    this.width = width;
    this.activity = new Activity(session.profile, clock, width, session.settings.tellsWaiting);
    const ticks = ticksOf(session.profile, 0, clock.span, width, width < 600 ? 70 : 110);
    this.ticks.replaceChildren(
      ...ticks
        .filter(({ x, label }) => x + 7 * label.length < width)
        .map(({ x, label }) => {
          const tick = html('span', {}, label);
          tick.style.left = `${x}px`;
          return tick;
        }),
    );
    this.update();
  }

  /** @param {KeyboardEvent} event */
  key(event) {
    const { session } = this;
    const { hasRange, from, to, span } = session.view.figures.selection;
    const length = to - from;
    const step = Math.max(length / 2, this.clock.step);
    const way = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const growth = { '+': 0.5, '=': 0.5, '-': 2 }[event.key];
    if ((!way && !growth) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    event.stopPropagation();
    if (growth) session.selectTime(from + (length * (1 - growth)) / 2, length * growth, !hasRange);
    else if (!hasRange) session.selectTime(way === 1 ? 0 : span, span * FIRST_RANGE);
    else if (event.shiftKey)
      session.selectTime(from, Math.min(span - from, length + (Number(way) * step) / 2), false);
    else session.selectTime(from + Number(way) * step, length, false);
  }

  /** Busiest first, over the whole recording, so that rows stay put while the selection changes. */
  makeRows() {
    const { session, activity } = this;
    const { list } = session.profile.threads;
    const { all, running } = activity.byThread(list.length, -Infinity, Infinity);
    const order = [...list.keys()].sort((a, b) => running[b] - running[a] || all[b] - all[a]);
    this.rows = order.slice(0, MOST_THREAD_ROWS).map((thread) => {
      const { id, name } = list[thread];
      const share = html('b');
      const picker = button(
        { class: 'thread', title: `${name} ${id || ''}\nClick to pick this thread` },
        () => session.toggleThread(list[thread]),
        html('span', { class: 'name' }, printable(name) || 'thread'),
        html('span', {}, String(id || '')),
        share,
      );
      return { thread, picker, share, track: this.newTrack() };
    });
    const more = list.length - this.rows.length;
    this.threadList.append(
      ...this.rows.map((it) => html('div', { class: 'strip-row' }, it.picker, it.track.element)),
      more ? html('div', { class: 'remark' }, `and ${formatCount(more)} quieter threads`) : '',
    );
  }

  updateRows() {
    const { profile, settings, view } = this.session;
    const { selection } = view.figures;
    if (!this.rows.length) this.makeRows();
    if (this.measured === selection) return;
    this.measured = selection;
    const { list } = profile.threads;
    const [from, to] = selection.hasRange ? [selection.from, selection.to] : [-Infinity, Infinity];
    const { all, running } = this.activity.byThread(list.length, from, to);
    const whole = sumOf(all);
    for (const { thread, picker, share, track } of this.rows) {
      share.textContent = settings.tellsWaiting
        ? `${formatShare(running[thread], all[thread], 0)} busy`
        : formatShare(all[thread], whole);
      setPressed(picker, selection.threads.has(list[thread].key));
      track.element.classList.toggle('unpicked', !selection.counts[thread]);
      track.showRange();
    }
  }

  /** @param {import('./scene.js').Frame | undefined} frame */
  point(frame) {
    this.pointed =
      frame?.node || frame?.part.role !== 'main' || this.session.view.isMerged()
        ? frame
        : undefined;
    this.paint();
  }

  /** Lights up when the function under the pointer ran, or else what the search found. */
  paint() {
    const { session, activity, pointed, rows, width } = this;
    const { view, spotlight, profile, settings, state } = session;
    const marks = spotlight ?? view.search?.marks;
    const wanted = [activity, state.threads, state.threadRows, this.theme.paper, marks?.ofName];
    wanted.push(...[pointed?.part.shape, pointed?.node].map((it) => /** @type {any} */ (it)));
    if (!width || wanted.every((it, i) => it === this.painted[i])) return;
    this.painted = wanted;
    const marked = pointed
      ? stacksOf(view.scene, pointed)
      : marks
        ? profile.tree.holding(marks.ofName)
        : null;
    const color = !marked ? -1 : pointed || spotlight ? POINTED_COLOR : settings.searchColor;
    const { counts } = view.figures.selection;
    const sum = activity.bars(
      Int32Array.from(counts, (it) => it - 1),
      1,
      marked,
    );
    // Waiting threads would dwarf those that run, so their bars may go over the top.
    this.track.paint(sum[0], Math.max(...sum[0].running) || tallestOf(sum), color, [
      width,
      TRACK_HEIGHT,
    ]);
    if (!state.threadRows) return;
    const rowOf = new Int32Array(counts.length).fill(-1);
    rows.forEach(({ thread }, row) => (rowOf[thread] = row));
    const each = activity.bars(rowOf, rows.length, marked);
    // A thread cannot have more time than has passed.
    const tallest = settings.tellsWaiting ? activity.step : tallestOf(each);
    rows.forEach(({ track }, row) =>
      track.paint(each[row], tallest, color, [width, THREAD_HEIGHT]),
    );
  }

  update() {
    const { state, view } = this.session;
    const { selection, againstRest } = view.figures;
    this.pointed = undefined;
    this.comparer.hidden = this.clearer.hidden = !selection.isPartial;
    setPressed(this.comparer, againstRest);
    this.opener.setAttribute('aria-expanded', String(state.threadRows));
    this.threadList.hidden = !state.threadRows;
    this.track.showRange();
    if (state.threadRows) this.updateRows();
    this.paint();
  }
}
