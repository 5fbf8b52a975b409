// Light or dark, and the colours that --bgcolors and --uicolor chose.

import { DARK_PAPER, LIGHT_PAPER, forDarkPaper, hex, isDark } from './colors.js';

export class Theme {
  /**
   * @param {import('./session.js').Session} session
   * @param {HTMLElement} page
   */
  constructor(session, page) {
    this.session = session;
    this.page = page;
    this.system = matchMedia('(prefers-color-scheme: dark)');
    this.system.addEventListener('change', () => session.notify());
    this.dark = false;
    this.paper = LIGHT_PAPER;
    this.update();
  }

  update() {
    const { backgroundTop, backgroundBottom, uiColor } = this.session.settings;
    const chosen = this.session.state.theme;
    const given = backgroundTop >= 0 || uiColor >= 0;
    const givenIsDark = backgroundTop >= 0 && isDark(backgroundTop);
    this.dark = chosen ? chosen === 'dark' : given ? givenIsDark : this.system.matches;
    const asGiven = this.dark === givenIsDark;
    const plain = this.dark ? DARK_PAPER : LIGHT_PAPER;
    const painted = asGiven && backgroundTop >= 0;
    this.paper = painted ? backgroundTop : plain;

    const { style, classList } = this.page;
    classList.toggle('dark', this.dark);
    const whole = document.documentElement.style;
    whole.setProperty('--paper', hex(this.paper));
    whole.setProperty('--paper-bottom', hex(painted ? backgroundBottom : plain));
    style.setProperty('--ink', asGiven && uiColor >= 0 ? hex(uiColor) : null);
  }

  toggle() {
    this.session.change({ theme: this.dark ? 'light' : 'dark' }, false);
  }

  /** @param {number} color as the still picture has it */
  adapt(color) {
    return this.dark ? forDarkPaper(color) : color;
  }

  /**
   * For an element's style.
   * @param {number} color
   */
  css(color) {
    return hex(this.adapt(color));
  }
}
