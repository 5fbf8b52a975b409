// The title, the notes and the controls.

import { button, html, icon, setPressed } from './dom.js';

/** @type {[import('./state.js').Switch, string, string, string][]} */
export const SWITCHES = [
  ['hidePlumbing', 'p', 'Hide plumbing', 'Hide the library frames that only lead to your code'],
  ['own', 'o', 'Own code only', 'Hide libraries, and count their time with your function'],
  ['earlier', 'w', 'Earlier widths', 'Give frames the widths that they had before the change'],
  ['timeline', 'l', 'Timeline', 'Each thread in time order, instead of merged stacks'],
  ['bottomUp', 'b', 'Bottom-up', 'Merge stacks from the function that was running'],
  ['heaviest', 'h', 'Heaviest first', 'Order frames by weight instead of by name'],
  ['icicle', 'i', 'Icicle', 'Draw the root at the top'],
];

const THEME_ICON = 'M13.5 9.5A5.75 5.75 0 1 1 6.5 2.5a4.7 4.7 0 0 0 7 7Z';
const TABLE_ICON = 'M2.5 4h11M2.5 8h8M2.5 12h5';

export class Header {
  /**
   * @param {import('./session.js').Session} session
   * @param {{search: HTMLElement, caption: HTMLElement, leaders: HTMLElement, toggleTheme(): void, showHelp(): void}} parts
   */
  constructor(session, { search, caption, leaders, toggleTheme, showHelp }) {
    this.session = session;
    const { settings, profile } = session;
    this.switches = SWITCHES.filter(([key]) => session.offers(key)).map(
      ([key, letter, label, help]) => ({
        key,
        element: button(
          { id: key, title: `${help} (${letter})` },
          () => session.toggle(key),
          label,
        ),
      }),
    );
    this.tableButton = button(
      { id: 'table-button', class: 'outlined', title: 'The table of functions (t)' },
      () => session.toggle('table'),
      icon(TABLE_ICON),
      html('span', {}, 'Functions'),
    );

    this.facts = html('div', { id: 'facts' });
    const titles = html(
      'div',
      { id: 'titles' },
      html('h1', { title: settings.title }, settings.title),
      html('div', { id: 'subtitle' }, settings.subtitle),
      this.facts,
    );
    const tools = html(
      'div',
      { id: 'tools' },
      search,
      this.tableButton,
      button({ id: 'theme', title: 'Light or dark (d)' }, toggleTheme, icon(THEME_ICON)),
      button({ id: 'help-button', title: 'Help (?)' }, showHelp, '?'),
    );
    const switches = html('div', { id: 'switches' }, ...this.switches.map((it) => it.element));
    const notes = html('div', { id: 'notes' }, ...profile.notes.map((it) => html('div', {}, it)));
    this.element = html('header', {}, titles, tools, notes, caption, switches, leaders);
  }

  update() {
    const { state, view } = this.session;
    const facts = view.readings.facts();
    if (this.facts.title !== facts) this.facts.textContent = this.facts.title = facts;
    this.facts.classList.toggle('partial', view.figures.selection.isPartial);
    for (const { key, element } of this.switches) setPressed(element, this.session.isOn(key));
    setPressed(this.tableButton, state.table);
  }
}
