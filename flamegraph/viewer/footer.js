// The selected frame, what can be done with it, and the legend.

import { changeColor } from './colors.js';
import { button, copyText, html, setPressed } from './dom.js';
import { shorten } from './label.js';
import { CODE_LETTER_WIDTH } from './leaders.js';
import { NO_FUNCTION } from './names.js';

const CONFIRMATION_MS = 1200;

/** @type {[string, number, number][]} each with a weight elsewhere, and one in the selection */
const LEGEND_OF_COMPARISON = [
  ['half', 2, 1],
  ['as elsewhere', 1, 1],
  ['double', 1, 2],
  ['only here', 0, 1],
];

export class Footer {
  /**
   * @param {import('./session.js').Session} session
   * @param {import('./theme.js').Theme} theme
   */
  constructor(session, theme) {
    this.session = session;
    this.theme = theme;
    /** @type {(id: string, style: string, action: () => void, label: string) => HTMLElement} */
    const action = (id, style, act, label) => button({ id, class: style }, act, label);
    const leave = () => session.change({ function: '' });
    const around = () => this.showAround(session.selected);
    const lines = () => session.toggleFunction('source', session.currentFunction());
    this.back = action('whole-graph', 'primary', leave, 'Whole graph');
    this.reset = action('reset', 'primary', () => session.zoomTo(null), 'Reset zoom');
    this.copier = action('copy', 'outlined', () => this.copy(session.selected), 'Copy name');
    this.around = action('around', 'outlined', around, 'Callers and callees');
    this.source = action('show-source', 'outlined', lines, 'Source');
    this.status = html('div', { id: 'status', 'aria-live': 'polite' });
    this.name = html('span', { class: 'name' });
    this.legend = html('div', { id: 'legend' });
    /** What the legend was made for. */
    this.legendKey = '';
    const buttons = [this.back, this.reset, this.copier, this.around, this.source];
    const selection = html('div', { id: 'selection' }, ...buttons, this.status);
    this.element = html('footer', {}, selection, this.legend);
    new ResizeObserver(() => this.fitName()).observe(this.element);
  }

  /** @param {import('./scene.js').Frame | null} frame */
  async copy(frame) {
    if (!frame) return;
    const copied = await copyText(this.session.view.nameOf(frame));
    this.copier.textContent = copied ? 'Copied' : 'Not allowed';
    setTimeout(() => this.copier.replaceChildren('Copy name'), CONFIRMATION_MS);
  }

  /** @param {import('./scene.js').Frame | null} frame */
  showAround(frame) {
    const { session } = this;
    const owner = session.view.functionOf(frame);
    if (owner !== NO_FUNCTION)
      session.change({ function: session.profile.names.functionName(owner) });
  }

  hint() {
    const { state, view } = this.session;
    if (!view.figures.total && view.figures.selection.isPartial) {
      return 'Nothing was sampled in the selection.';
    }
    if (view.isMerged()) {
      const [callees, callers] = state.icicle ? ['below', 'above'] : ['above', 'below'];
      return `What it calls is ${callees} the function, and what calls it is ${callers}.`;
    }
    if (state.function) return 'That function is not in this view.';
    if (view.figures.againstRest)
      return 'Widths are those of the selection. Red is more than elsewhere.';
    if (state.bottomUp) {
      return 'Next to the root are the functions that were running, and beyond them their callers.';
    }
    if (matchMedia('(pointer: coarse)').matches)
      return 'Tap a frame for details, and again to zoom in.';
    return this.session.isOn('hidePlumbing')
      ? 'Library frames that only lead to your code are hidden. Press p to see them, or ? for help.'
      : 'Click a frame to zoom in. Press ? for help.';
  }

  /** A name that is cut at the right would lose the function's own. */
  fitName() {
    const { selected, view } = this.session;
    if (!selected || !this.name.isConnected) return;
    const room = this.status.getBoundingClientRect().right - this.name.getBoundingClientRect().left;
    this.name.textContent = shorten(view.nameOf(selected), Math.floor(room / CODE_LETTER_WIDTH));
  }

  updateLegend() {
    const { settings, view } = this.session;
    const key = String([view.figures.againstRest, this.theme.dark]);
    if (key === this.legendKey) return;
    this.legendKey = key;
    const entries = view.figures.againstRest
      ? LEGEND_OF_COMPARISON.map(([label, rest, here]) => ({
          label,
          color: changeColor(settings, rest, here),
        }))
      : settings.legend;
    this.legend.replaceChildren(
      ...entries.map(({ label, color }) => {
        const swatch = html('i', { class: 'swatch' });
        swatch.style.background = this.theme.css(color);
        return html('span', {}, swatch, label);
      }),
    );
  }

  update() {
    const { session } = this;
    const { selected, state, settings, view, profile } = session;
    const owner = session.currentFunction();
    this.element.classList.toggle('selecting', Boolean(selected));
    this.back.hidden = !state.function;
    this.reset.hidden = !session.isZoomed();
    this.copier.hidden = !selected;
    this.around.hidden = view.functionOf(selected) === NO_FUNCTION;
    this.source.hidden = owner === NO_FUNCTION || profile.sites.node.length < 2;
    setPressed(
      this.source,
      owner !== NO_FUNCTION && profile.names.functionName(owner) === state.source,
    );
    this.updateLegend();
    if (selected) {
      const kind = html('span', { class: 'kind' }, `${settings.nameType} `);
      this.name.textContent = '';
      this.status.replaceChildren(
        html('b', {}, view.readings.status(selected)),
        ' ',
        kind,
        this.name,
      );
      this.fitName();
    } else {
      this.status.replaceChildren(this.hint());
    }
  }
}
