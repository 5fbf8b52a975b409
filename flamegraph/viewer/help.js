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
  ['+ -', 'Magnify, as Ctrl and the wheel or two fingers do'],
  ['Shift \u2190 \u2192', 'Pan, as dragging does'],
  ['/', 'Search by name or regular expression'],
  ['n N', 'Next or previous match, heaviest first'],
  ['c', 'Copy the name'],
  ['f', 'Callers and callees of the function'],
  ['v', 'Source lines of the function'],
  ['t', 'Table of functions'],
  ['d', 'Light or dark'],
];

const TIME_KEY_HELP = [
  ['s', 'Select time: the arrows move the range, and + and - resize it'],
  ['r', 'A row for each thread; Enter picks one'],
  ['x', 'Compare the selection with the rest'],
];

export class Help {
  /** @param {import('./session.js').Session} session */
  constructor(session) {
    const switches = SWITCHES.filter(([key]) => session.offers(key)).map(([, letter, label]) => [
      letter,
      label,
    ]);
    const entries = [
      ...KEY_HELP,
      ...(session.profile.clock ? TIME_KEY_HELP : []),
      ...switches,
    ].flatMap(([keys, meaning]) => [
      html('dt', {}, ...keys.split(' ').map((key) => html('kbd', {}, key))),
      html('dd', {}, meaning),
    ]);
    this.sheet = html(
      'div',
      { role: 'dialog', 'aria-label': 'Help', 'aria-modal': 'true', tabindex: '-1' },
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
    this.element = html('div', { id: 'help', hidden: '' }, this.sheet);
    /** @type {Element | null} what had the focus before */
    this.opener = null;
    this.element.addEventListener('click', (event) => {
      if (event.target === this.element) this.toggle();
    });
  }

  toggle() {
    const { element } = this;
    const opens = element.hidden;
    if (opens) this.opener = document.activeElement;
    element.hidden = !opens;
    for (const other of element.parentElement?.children ?? []) {
      if (other !== element) other.toggleAttribute('inert', Boolean(opens));
    }
    if (opens) this.sheet.focus();
    else if (this.opener instanceof HTMLElement) this.opener.focus({ preventScroll: true });
  }
}
