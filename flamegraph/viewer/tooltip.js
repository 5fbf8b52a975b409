// What is said about the frame under the pointer.

import { html } from './dom.js';
import { formatCount } from './format.js';
import { elide, printable, shorten } from './label.js';
import { linesOf } from './lines.js';
import { isCut, isPause } from './scene.js';

/** A longer name is shortened as a label is, and given more fully below. */
const TITLE_COLUMNS = 140;
const LONGEST_NAME = 500;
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
   * The hottest line of the frames with this name.
   * @param {number} id
   */
  lineOf(id) {
    const { profile, view } = this.session;
    const { names, sites } = profile;
    const { file, line } = names.list[id];
    if (!view.figures.selection.isPartial || sites.node.length < 2) {
      return file && line ? `${file}:${line}` : file;
    }
    const ofName = new Uint8Array(names.list.length).fill(1, id, id + 1);
    const [hottest] = linesOf(view.figures, ofName, false);
    return hottest?.number ? `${hottest.file}:${hottest.number}` : file;
  }

  /**
   * Whose code it is, and where.
   * @param {Box} box
   */
  whereabouts({ part: { tree }, node }) {
    const { profile, settings } = this.session;
    const name = profile.names.list[tree.name[node]];
    if (!name || tree.isThread(node)) return name ? ['thread'] : [];
    const origin =
      settings.tellsOwnCode || settings.scheme === 'origin'
        ? profile.names.origins[tree.name[node]]
        : 0;
    const whose = [settings.origins[origin], name.module.split('/').pop()].filter(Boolean);
    return [this.lineOf(tree.name[node]), whose.join(' \u00b7 ')];
  }

  /** @param {Box} box */
  fill(box) {
    const attributes = box.crowd ? undefined : this.session.attributesOf(box);
    const { view } = this.session;
    const whole = box.crowd ? `${formatCount(box.crowd)} too thin to draw` : view.nameOf(box);
    const name = shorten(whole, TITLE_COLUMNS);
    const remarks = box.crowd ? ['Click to zoom in'] : this.whereabouts(box);
    if (name !== printable(whole)) remarks.unshift(elide(whole, LONGEST_NAME));
    if (isCut(box) && !box.crowd) remarks.push('It calls more. Click to see this thread alone.');
    if (isPause(box)) {
      remarks.push(
        'The thread slept, waited or lost the processor. Record with --wall to see why.',
      );
    }
    if (attributes?.title) remarks.unshift(attributes.title);
    if (attributes?.href) remarks.push(`Click to open ${attributes.href}, Ctrl-click to zoom`);
    const cells = view.readings.details(box).flat();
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
