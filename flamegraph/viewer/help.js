// The overlay that explains the graph and lists the keys.

import { button, html } from './dom.js';
import { SWITCHES } from './header.js';

const EXPLANATION =
  'Each box is a function, and the boxes on it are the functions that it called. Its width is ' +
  'its share of the profile. Where nothing is on it, the function itself was at work.';

const KEY_HELP = [
  ['\u2190 \u2191 \u2193 \u2192', 'Move from frame to frame'],
  ['Enter', 'Zoom in on the frame'],
  ['Backspace', 'Zoom out one step'],
  ['Esc', 'Reset the zoom, then the search'],
  ['+ -', 'Magnify, as Ctrl and the wheel do; drag to pan'],
  ['/', 'Search by regular expression'],
  ['n N', 'Next or previous match, heaviest first'],
  ['c', 'Copy the name'],
  ['f', 'Callers and callees of the function'],
  ['t', 'Table of functions'],
  ['d', 'Light or dark'],
];

export class Help {
  /** @param {import('./session.js').Session} session */
  constructor(session) {
    const switches = SWITCHES.filter(([key]) => session.offers(key)).map(([, letter, label]) => [
      letter,
      label,
    ]);
    const entries = [...KEY_HELP, ...switches].flatMap(([keys, meaning]) => [
      html('dt', {}, ...keys.split(' ').map((key) => html('kbd', {}, key))),
      html('dd', {}, meaning),
    ]);
    const sheet = html(
      'div',
      { role: 'dialog', 'aria-label': 'Help' },
      button({ class: 'outlined' }, () => this.toggle(), 'Close'),
      html('h2', {}, 'Reading this graph'),
      html('p', {}, EXPLANATION),
      html('dl', {}, ...entries),
      html(
        'p',
        {},
        'The address of this page keeps the view, so it can be shared, and Back works.',
      ),
      html('p', { id: 'user-notes' }, session.settings.notes),
    );
    this.element = html('div', { id: 'help', hidden: '' }, sheet);
    this.element.addEventListener('click', (event) => {
      if (event.target === this.element) this.toggle();
    });
  }

  toggle() {
    this.element.hidden = !this.element.hidden;
  }
}
