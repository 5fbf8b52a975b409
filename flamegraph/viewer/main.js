// Puts the viewer in the place of the still picture. If anything fails, the picture stays.

import { SVG, html } from './dom.js';
import { Footer } from './footer.js';
import { Graph } from './graph.js';
import { Header } from './header.js';
import { Help } from './help.js';
import { listenToKeys } from './keys.js';
import { Leaders } from './leaders.js';
import { Pointer } from './pointer.js';
import { readProfile } from './profile.js';
import { SearchBox } from './searchbox.js';
import { Session } from './session.js';
import { readSettings, storedText } from './settings.js';
import { SourcePanel } from './source.js';
import { PAGE_ADDRESS } from './state.js';
import { Strip } from './strip.js';
import { Table } from './table.js';
import { Theme } from './theme.js';
import { Tooltip } from './tooltip.js';

export class Viewer {
  constructor() {
    const settings = readSettings();
    const profile = readProfile(storedText('flamekit-profile'), settings);
    const session = new Session(profile, settings, PAGE_ADDRESS);
    this.session = session;
    this.page = html('div', { id: 'viewer' });
    this.theme = new Theme(session, this.page);
    this.graph = new Graph(session, this.theme);
    this.tooltip = new Tooltip(session);
    this.pointer = new Pointer(session, this.graph, this.tooltip);
    this.searchBox = new SearchBox(session, this.graph, this.pointer);
    this.strip = profile.clock && new Strip(session, this.theme, profile.clock);
    this.graph.onHover = (box) => this.strip?.point(box);
    this.source = new SourcePanel(session);
    this.leaders = new Leaders(session);
    this.table = new Table(session, this.theme);
    this.footer = new Footer(session, this.theme);
    this.help = new Help(session);
    this.header = new Header(session, {
      search: this.searchBox.element,
      caption: this.leaders.caption,
      leaders: this.leaders.element,
      toggleTheme: () => this.theme.toggle(),
      showHelp: () => this.help.toggle(),
    });
    this.side = html('div', { id: 'side' }, this.source.element, this.table.element);
    this.page.append(
      // Without this, a phone lays the page out as if it were 980 pixels wide.
      html('meta', { name: 'viewport', content: 'width=device-width, initial-scale=1' }),
      html('style', {}, storedText('flamekit-style')),
      this.header.element,
      this.strip?.element ?? '',
      html('main', {}, this.graph.element, this.side),
      this.footer.element,
      this.tooltip.element,
      this.help.element,
    );
    if (settings.width) this.page.style.maxWidth = `${settings.width}px`;
  }

  /** The graph comes last, since the others decide how much room it has. */
  update() {
    this.tooltip.show(undefined);
    const { theme, header, searchBox, leaders, strip, source, table, footer, graph } = this;
    for (const part of [theme, header, searchBox, leaders, strip, footer, source, table, graph]) {
      part?.update();
    }
  }

  /** @param {Element} root */
  open(root) {
    const holder = document.createElementNS(SVG, 'foreignObject');
    holder.setAttribute('width', '100%');
    holder.setAttribute('height', '100%');
    holder.append(this.page);
    root.append(holder);
    root.removeAttribute('viewBox');
    this.session.listeners.push(() => this.update());
    addEventListener('popstate', () => this.session.followAddress());
    listenToKeys(this);
    this.update();
  }
}

// An SVG that was pasted into a page does not own the window, the keys or the address.
if (document.documentElement.hasAttribute('data-flamekit')) {
  const viewer = new Viewer();
  viewer.open(document.documentElement);
  // For the console, and for tests.
  Object.assign(window, { viewer });
}
