// The selected frame, what can be done with it, and the legend.

import { button, copyText, html } from './dom.js';
import { formatFineShare } from './format.js';
import { clip } from './label.js';
import { partIn } from './scene.js';

const LONGEST_STATUS = 400;
const CONFIRMATION_MS = 1200;

export class Footer {
  /**
   * @param {import('./session.js').Session} session
   * @param {import('./theme.js').Theme} theme
   */
  constructor(session, theme) {
    this.session = session;
    this.theme = theme;
    const outlined = { class: 'outlined' };
    const leave = () => session.change({ function: '' });
    const around = () => this.showAround(session.selected);
    this.back = button({ id: 'whole-graph', class: 'primary' }, leave, 'Whole graph');
    this.reset = button(
      { id: 'reset', class: 'primary' },
      () => session.zoomTo(null),
      'Reset zoom',
    );
    this.copier = button(
      { id: 'copy', ...outlined },
      () => this.copy(session.selected),
      'Copy name',
    );
    this.around = button({ id: 'around', ...outlined }, around, 'Callers and callees');
    this.status = html('div', { id: 'status', 'aria-live': 'polite' });
    this.swatches = session.settings.legend.map(() => html('i', { class: 'swatch' }));
    const legend = session.settings.legend.map(({ label }, i) =>
      html('span', {}, this.swatches[i], label),
    );
    const buttons = [this.back, this.reset, this.copier, this.around];
    this.element = html(
      'footer',
      {},
      html('div', { id: 'selection' }, ...buttons, this.status),
      html('div', { id: 'legend' }, ...legend),
    );
  }

  /** @param {import('./scene.js').Frame | null} frame */
  async copy(frame) {
    if (!frame) return;
    const copied = await copyText(this.session.nameOf(frame));
    this.copier.textContent = copied ? 'Copied' : 'Not allowed';
    setTimeout(() => this.copier.replaceChildren('Copy name'), CONFIRMATION_MS);
  }

  /** @param {import('./scene.js').Frame | null} frame */
  showAround(frame) {
    const owner = frame && this.session.functionOf(frame);
    if (owner) this.session.change({ function: owner });
  }

  hint() {
    const { state, scene } = this.session;
    if (partIn(scene, 'callers')) {
      const [callees, callers] = state.icicle ? ['below', 'above'] : ['above', 'below'];
      return `What it calls is ${callees} the function, and what calls it is ${callers}.`;
    }
    if (state.function) return 'That function is not in this view.';
    if (this.session.isOn('hidePlumbing') && !state.bottomUp) {
      return 'Library frames that only lead to your code are hidden. Press p to see them, or ? for help.';
    }
    return state.bottomUp
      ? 'Next to the root are the functions that were running, and beyond them their callers.'
      : 'Click a frame to zoom in. Press ? for help.';
  }

  update() {
    const { session } = this;
    const { selected, state, settings } = session;
    this.element.classList.toggle('selecting', Boolean(selected));
    this.back.hidden = !state.function;
    this.reset.hidden = !session.zoom && !state.range;
    this.copier.hidden = !selected;
    this.around.hidden = !selected || !session.functionOf(selected);
    if (selected) {
      const share = formatFineShare(selected.part.weight[selected.node], session.wholeOf(selected));
      const name = html('span', { class: 'name' }, clip(session.nameOf(selected), LONGEST_STATUS));
      this.status.replaceChildren(html('b', {}, share), ` ${settings.nameType} `, name);
    } else {
      this.status.replaceChildren(this.hint());
    }
    settings.legend.forEach(({ color }, i) => {
      this.swatches[i].style.background = this.theme.css(color);
    });
  }
}
