// What is said about the frame under the pointer.

import { html } from './dom.js';
import {
  formatAmount,
  formatChange,
  formatCount,
  formatInstant,
  formatFineShare,
} from './format.js';
import { clip } from './label.js';
import { isVanished } from './scene.js';

const LONGEST_NAME = 2000;
const POINTER_GAP = 14;

/** @typedef {import('./layout.js').Box} Box */

export class Tooltip {
  /** @param {import('./session.js').Session} session */
  constructor(session) {
    this.session = session;
    this.element = html('div', { id: 'tooltip', role: 'tooltip', hidden: '' });
    /** @type {Box | undefined} */
    this.box = undefined;
  }

  /**
   * Rows of a label, a share and an amount.
   * @param {Box} box
   */
  figures(box) {
    const { profile, settings, zoom, scene } = this.session;
    const { part, node, weight } = box;
    const { tree } = part;
    /** @type {(label: string, value: number, whole: number) => string[]} */
    const row = (label, value, whole) => [
      label,
      formatFineShare(value, whole, 2),
      formatAmount(profile, settings, value),
    ];
    const whole = this.session.wholeOf(box);
    if (isVanished(box)) return [row('Vanished', weight, whole)];
    // Bottom-up, the first frames are what was running, and those beyond them only callers.
    const isBottomUp = this.session.isOn('bottomUp');
    const rows = [row(isBottomUp && tree.depth[node] === 1 ? 'Self' : 'Total', weight, whole)];
    if (box.crowd) return rows;
    if (part.role !== 'callers' && !isBottomUp) rows.push(row('Self', tree.self[node], whole));
    if (zoom?.part === part && node > zoom.node && node < tree.after[zoom.node]) {
      rows.push(['Of zoomed frame', formatFineShare(weight, part.weight[zoom.node], 2), '']);
    }
    if (profile.differential) {
      const before = tree.totalBefore[node];
      const change = weight - before;
      const amount = (change < 0 ? '-' : '+') + formatAmount(profile, settings, Math.abs(change));
      rows.push(row('Before', before, profile.tree.totalBefore[0]));
      rows.push(['Change', before ? formatChange(change, before) : 'new', amount]);
    }
    if (scene.hasClock) {
      const [start, size] = [part.start[node], part.size[node]];
      const ends = [start, start + size].map((time) => formatInstant(time, Math.max(1, size / 10)));
      rows.push(['Time', '', ends.join(' to ')]);
    }
    return rows;
  }

  /**
   * Whose code it is, and where.
   * @param {Box} box
   */
  whereabouts({ part: { tree }, node }) {
    const { profile, settings } = this.session;
    const name = profile.names.list[tree.name[node]];
    if (!name || tree.isThread(node)) return name ? ['thread'] : [];
    const origin = settings.tellsOwnCode || settings.scheme === 'origin' ? name.origin : 0;
    const whose = [settings.origins[origin], name.module.split('/').pop()].filter(Boolean);
    return [
      name.file && name.line ? `${name.file}:${name.line}` : name.file,
      whose.join(' \u00b7 '),
    ];
  }

  /** @param {Box} box */
  fill(box) {
    const attributes = box.crowd ? undefined : this.session.attributesOf(box);
    const name = box.crowd
      ? `${formatCount(box.crowd)} too thin to draw`
      : clip(this.session.nameOf(box), LONGEST_NAME);
    const remarks = box.crowd ? ['Click to zoom in'] : this.whereabouts(box);
    if (attributes?.title) remarks.unshift(attributes.title);
    if (attributes?.href) remarks.push(`Click to open ${attributes.href}, Ctrl-click to zoom`);
    const cells = this.figures(box).flat();
    this.element.replaceChildren(
      html('div', { class: 'name' }, name),
      ...remarks.filter(Boolean).map((text) => html('div', { class: 'remark' }, text)),
      html('div', { class: 'figures' }, ...cells.map((text) => html('span', {}, text))),
    );
  }

  /**
   * @param {Box | undefined} box nothing to hide it
   * @param {number} x in the window
   * @param {number} y
   */
  show(box, x = 0, y = 0) {
    const { element } = this;
    element.hidden = !box;
    if (box && box !== this.box) this.fill(box);
    this.box = box;
    if (!box || !element.offsetParent) return;
    const page = element.offsetParent.getBoundingClientRect();
    const below = y + POINTER_GAP + element.offsetHeight < page.bottom;
    const left = Math.min(x + POINTER_GAP, page.right - element.offsetWidth - 4);
    const top = below ? y + POINTER_GAP : y - POINTER_GAP - element.offsetHeight;
    element.style.translate = `${Math.max(0, left - page.left)}px ${Math.max(0, top - page.top)}px`;
  }
}
