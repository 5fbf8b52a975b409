// What the page says about a frame, a function, a search or the selection. The parts of the page
// only put these words in place.

import { sumOf } from './figures.js';
import {
  formatAmount,
  formatChange,
  formatCount,
  formatFineShare,
  formatShare,
  formatSpan,
  formatTime,
} from './format.js';
import { Origin } from './names.js';
import { changeFigure, changeMargin } from './noise.js';
import { Unit } from './profile.js';
import { isPause, isVanished, stacksOf } from './scene.js';

/** A frame with more of its caller's weight than this only passes that on. */
const NEARLY_ALL = 0.97;
/** Less than this in hidden frames does not change the share that is shown. */
const LEAST_HIDDEN_SHARE = 0.0005;

/** @typedef {import('./scene.js').Frame} Frame */

export class Readings {
  /** @param {import('./view.js').View} view */
  constructor(view) {
    this.view = view;
    this.profile = view.stage.profile;
    this.settings = view.stage.settings;
    /** Memory is told in bytes, since a share does not say whether it matters. */
    this.inAmounts = this.profile.unit === Unit.BYTES && !this.settings.countName;
    this.thread = this.zoomedThread();
  }

  /** Where every thread counts all the time, a share of all of them says little about one. */
  zoomedThread() {
    const { zoom, figures } = this.view;
    const countsWaits = this.settings.tellsWaiting || this.profile.event === 'off-cpu';
    if (!zoom?.part.tree.threads || !countsWaits || figures.before) return 0;
    let { node } = zoom;
    while (zoom.part.tree.parent[node]) node = zoom.part.tree.parent[node];
    return node;
  }

  /** @param {number} weight */
  amount(weight) {
    return formatAmount(this.profile, this.settings, weight);
  }

  /**
   * The weight that a frame's share is of. A box of a flame chart may reach beyond the selection.
   * @param {Frame} frame
   */
  wholeOf(frame) {
    const { figures, scene } = this.view;
    if (scene.isChart) return this.profile.total;
    return frame.part.isEarlier ? figures.totalBefore : figures.whole;
  }

  /**
   * As its label and the status line have it.
   * @param {Frame} frame
   */
  shareOf(frame) {
    const { part, node } = frame;
    const whole = this.thread && node ? part.weight[this.thread] : this.wholeOf(frame);
    return formatFineShare(part.weight[node], whole);
  }

  /** @param {Frame} frame */
  status(frame) {
    const { part, node } = frame;
    if (isPause(frame)) return formatTime(part.size[node]);
    if (this.inAmounts) return `${this.amount(part.weight[node])}, ${this.shareOf(frame)}`;
    return this.shareOf(frame) + (this.thread && node ? ' of the thread' : '');
  }

  /**
   * The share or the change, where that is news or the code is the user's. Otherwise empty.
   * @param {Frame} frame
   */
  label(frame) {
    const { part, node } = frame;
    const { tree } = part;
    const { zoom } = this.view;
    const weight = part.weight[node];
    if (isPause(frame)) return '--wall shows why';
    const stands =
      tree.isOwn(node, this.profile.names) || (zoom?.part === part && zoom.node === node);
    if (node && !stands && weight >= NEARLY_ALL * part.weight[tree.parent[node]]) return '';
    if (!part.before || isVanished(frame)) {
      return this.inAmounts ? this.amount(weight) : this.shareOf(frame);
    }
    const change = part.change?.(node);
    if (!change) return this.ofFunction(weight - part.before[node]);
    return change.standsOut ? changeFigure(change) : '';
  }

  /**
   * Waiting is no call, so it is part of a frame's self weight, as it is of a function's.
   * @param {Frame} frame
   */
  selfOf({ part: { tree, self, total }, node }) {
    const { origins } = this.profile.names;
    const waits = tree.children(node).filter((it) => origins[tree.name[it]] === Origin.BLOCKED);
    return waits.reduce((sum, child) => sum + total[child], self[node]);
  }

  /**
   * The tooltip's rows: a label, a share and an amount.
   * @param {Frame & {weight?: number, crowd?: number}} box
   */
  details(box) {
    const { zoom, scene, figures, state } = this.view;
    const { part, node, weight = part.weight[node] } = box;
    const { tree, start, size } = part;
    /** @type {(label: string, value: number, whole?: number) => string[]} */
    const row = (label, value, whole = this.wholeOf(box)) => [
      label,
      formatFineShare(value, whole, 2),
      this.amount(value),
    ];
    const times = scene.hasClock
      ? [
          ['Lasted', '', formatTime(size[node])],
          ['Time', '', formatSpan(this.profile, start[node], start[node] + size[node])],
        ]
      : [];
    if (isPause(box)) return times;
    if (isVanished(box)) return [row(part.isEarlier ? 'Vanished' : 'New', weight)];
    if (part.change && !box.crowd) return this.detailsOfChange(part.change(node));
    // Bottom-up, the first frames are what was running, and those beyond them only callers.
    const isBottomUp = state.bottomUp && !this.view.isMerged();
    const rows = [row(isBottomUp && tree.depth[node] === 1 ? 'Self' : 'Total', weight)];
    if (box.crowd) return rows;
    if (part.role !== 'callers' && !isBottomUp) rows.push(row('Self', this.selfOf(box)));
    if (figures.waiting && !scene.isChart) {
      const waiting = figures.weightOf(stacksOf(scene, box), figures.waiting);
      rows.push(row('Running', Math.max(0, weight - waiting)), row('Waiting', waiting));
    }
    if (this.thread && node > this.thread) {
      rows.push(['Of the thread', formatFineShare(weight, part.weight[this.thread], 2), '']);
    }
    const isInZoom = zoom?.part === part && node > zoom.node && node < tree.after[zoom.node];
    if (isInZoom && (!this.thread || zoom.node !== this.thread)) {
      rows.push(['Of zoomed frame', formatFineShare(weight, part.weight[zoom.node], 2), '']);
    }
    if (part.before) {
      const before = part.before[node];
      const change = weight - before;
      /** @type {(value: number) => string} the rest is scaled, which gives it endless digits */
      const rounded = (value) => this.amount(Number(value.toFixed(1)));
      const amount = (change < 0 ? '-' : '+') + rounded(Math.abs(change));
      const share = formatFineShare(before, figures.totalBefore, 2);
      rows.push(['Elsewhere', share, rounded(before)]);
      rows.push(['Change', this.ofFunction(change), amount]);
    }
    return [...rows, ...times];
  }

  /** @param {import('./noise.js').Change} change */
  detailsOfChange(change) {
    const { totalBefore, whole } = this.view.figures;
    const { before, after, standsOut, margin } = change;
    const isNoise = !standsOut && (!Number.isNaN(margin) || !before);
    const remark = [changeMargin(change), isNoise && 'within the noise'].filter(Boolean);
    return [
      ['Before', formatFineShare(before, totalBefore, 2), this.amount(before)],
      ['After', formatFineShare(after, whole, 2), this.amount(after)],
      ['Change', changeFigure(change), remark.join(', ')],
    ];
  }

  /**
   * What a card says below its bar.
   * @param {import('./noise.js').Change} change
   */
  remarkOnChange(change) {
    const amounts = `${this.amount(change.before)} \u2192 ${this.amount(change.after)}`;
    return [changeMargin(change), amounts].filter(Boolean).join(' \u00b7 ');
  }

  /**
   * A function's weight, or its change, as the cards and the table have it.
   * @param {number} value
   */
  ofFunction(value) {
    const { before, wholeOfChange } = this.view.figures;
    if (before) return formatChange(value, wholeOfChange);
    return this.inAmounts ? this.amount(value) : formatShare(value, wholeOfChange);
  }

  /**
   * What the cards are.
   * @param {boolean} ownOnly
   */
  caption(ownOnly) {
    const { before, againstRest, selection, idle } = this.view.figures;
    if (againstRest) {
      const rest = selection.hasRange ? 'as long a stretch of the rest' : 'the other threads';
      return ['What is different here', `against ${rest}, as a share of the selection`];
    }
    const detail = ownOnly ? 'each with the library code that it calls' : 'without what they call';
    if (before) return [ownOnly ? 'Your largest changes' : 'Largest changes', detail];
    const title = ownOnly ? 'Your heaviest functions' : 'Heaviest functions';
    return [title, detail + (idle ? '; idle threads are left out' : '')];
  }

  /** The line under the title. */
  facts() {
    const { figures } = this.view;
    const { selection, total, waiting } = figures;
    if (!selection.isPartial) return this.settings.facts;
    const { hasRange, from, to, threads } = selection;
    const waited = waiting && sumOf(waiting);
    const parts =
      waited === null
        ? ''
        : `: ${this.amount(total - waited)} running, ${this.amount(waited)} waiting`;
    return [
      hasRange && `${formatSpan(this.profile, from, to)} (${formatTime(to - from)})`,
      threads.size && `${threads.size} of ${formatCount(this.profile.threads.list.length)} threads`,
      this.amount(total) + this.settings.measure + parts,
      `${formatFineShare(total, this.profile.total)} of the recording`,
    ]
      .filter(Boolean)
      .join(' \u00b7 ');
  }

  /** What the search found: a share, how many frames have it, and what the switches hide. */
  matched() {
    const { search, figures } = this.view;
    if (!search) return ['', '', ''];
    const { matches, current } = search;
    const [{ isEarlier }] = this.view.scene.parts;
    const weights = (isEarlier && figures.before) || figures.weights;
    const whole = isEarlier ? figures.totalBefore : figures.whole;
    const [shown, hidden] = [search.shown, search.hidden].map((it) =>
      figures.weightOf(it, weights),
    );
    /** @param {number} weight */
    const share = (weight) => formatFineShare(weight, whole);
    if (!matches.length) return hidden ? [share(hidden), ' hidden', ''] : ['', 'no match', ''];
    const count = formatCount(matches.length);
    return [
      matches.every(isVanished) ? (isEarlier ? 'new' : 'vanished') : share(shown),
      current < 0 ? ` in ${count}` : ` ${current + 1}/${count}`,
      hidden && hidden >= LEAST_HIDDEN_SHARE * whole ? `, ${share(hidden)} hidden` : '',
    ];
  }
}
