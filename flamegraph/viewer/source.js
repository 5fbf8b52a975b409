// The panel that shows a function's lines.

import { button, html, icon } from './dom.js';
import { formatFineShare } from './format.js';
import { elide, printable, shorten } from './label.js';
import { spotlightOnHover } from './leaders.js';
import { linesOf } from './lines.js';
import { NO_FUNCTION, withoutAnnotation } from './names.js';
import { storedText } from './settings.js';

/** Lines of text around those that have weight. flamegraph/picture/excerpts.c stores as many. */
const CONTEXT_LINES = 6;
const MOST_CALLEES = 4;
const NAME_COLUMNS = 44;
const LARGEST_FILE_BYTES = 32 << 20;

/** @typedef {import('./lines.js').Line} Line */

/**
 * @typedef {object} Excerpt What is known of a file's text.
 * @property {string} path
 * @property {boolean} [newer] than the recording
 * @property {Record<number, string>} lines
 */

/** @param {string} path */
const baseName = (path) => path.split(/[/\\]/).pop() ?? '';

/** @param {File} file */
async function textLines(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { 0xfffe: 'utf-16le', 0xfeff: 'utf-16be' }[(bytes[0] << 8) | bytes[1]];
  const lines = new TextDecoder(encoding).decode(bytes).split(/\r\n|\r|\n/);
  if (!lines[lines.length - 1]) lines.pop();
  return Object.fromEntries(lines.map((line, i) => [i + 1, line]));
}

export class SourcePanel {
  /** @param {import('./session.js').Session} session */
  constructor(session) {
    this.session = session;
    /** @type {Map<string, Excerpt> | undefined} read when the panel first opens */
    this.texts = undefined;
    /** @type {string[]} those of the lines that are shown */
    this.files = [];
    /** @type {unknown[]} what the rows were made for */
    this.shown = [];
    this.title = html('b', { class: 'name' });
    this.advice = html('span', { role: 'status' });
    this.chooser = html('input', { type: 'file', hidden: '', multiple: '' });
    this.chooser.addEventListener('change', () => this.accept(this.chooser.files));
    this.opener = button({ class: 'outlined' }, () => this.chooser.click(), 'Open a file');
    this.notice = html('div', { id: 'source-notice' }, this.advice, this.opener, this.chooser);
    this.rows = html('div', { id: 'lines', tabindex: '0' });
    const close = button(
      { id: 'close-source', title: 'Close (v)', 'aria-label': 'Close' },
      () => session.change({ source: '' }),
      icon('m4 4 8 8m0-8-8 8'),
    );
    const head = html('div', { id: 'source-head' }, this.title, close);
    this.element = html('aside', { id: 'source', hidden: '' }, head, this.notice, this.rows);

    // Anywhere on the page, since the browser would otherwise leave the graph for the file.
    document.addEventListener('dragover', (event) => this.element.hidden || event.preventDefault());
    document.addEventListener('drop', (event) => {
      if (this.element.hidden) return;
      event.preventDefault();
      this.accept(event.dataTransfer?.files);
    });
  }

  excerpts() {
    /** @type {() => Excerpt[]} */
    const stored = () => JSON.parse(storedText('flamekit-source') || '[]');
    return (this.texts ??= new Map(stored().map((it) => [it.path, it])));
  }

  /**
   * The files stay in this window: nothing stores or sends them.
   * @param {FileList | null | undefined} files
   */
  async accept(files) {
    let problem = '';
    for (const file of [...(files ?? [])]) {
      const path = this.files.find((it) => baseName(it) === file.name);
      const wanted = this.files.map(baseName).join(' or ') || 'no file';
      const lines =
        path && file.size <= LARGEST_FILE_BYTES && (await textLines(file).catch(() => null));
      if (path && lines) this.excerpts().set(path, { path, lines });
      else if (path) problem = `${file.name} is too large or cannot be read.`;
      else problem = `These lines are in ${wanted}, not in ${file.name}.`;
    }
    this.chooser.value = '';
    this.shown = [];
    this.update();
    if (problem) this.advise(problem, true);
  }

  /**
   * @param {string} text
   * @param {boolean} wantsFile
   */
  advise(text, wantsFile = false) {
    this.advice.textContent = text;
    this.notice.hidden = !text;
    this.opener.hidden = !wantsFile;
  }

  /** @param {Line[]} lines */
  explain(lines) {
    const { profile, settings } = this.session;
    const texts = this.excerpts();
    const missing = this.files.find((file) => !texts.has(file));
    const stale = this.files.find((file) => texts.get(file)?.newer);
    const short = lines.find(
      (it) => it.number && texts.get(it.file) && !(it.number in (texts.get(it.file)?.lines ?? {})),
    );
    if (!lines.length) return this.advise('This function did not run in the selection.');
    if (profile.sites.node.length < 2) {
      return this.advise(
        'This profile has no source lines. They come with a recording by flamegraph or stackrecord of a program that has debug info.',
      );
    }
    if (!this.files.length) return this.advise('This function has no lines: it lacks debug info.');
    if (missing) {
      const why = settings.hasSource
        ? `${baseName(missing)} was not found when the graph was drawn; --source-dir says where to look.`
        : 'Only line numbers are shown, since a graph holds your code only if it is drawn with --source.';
      return this.advise(`${why} Drop ${baseName(missing)} here to read it beside them.`, true);
    }
    if (short)
      return this.advise(
        `${baseName(short.file)} has no line ${short.number}, so it is not the text that was built.`,
        true,
      );
    return this.advise(
      stale
        ? `${baseName(stale)} has changed since the recording, so its lines may have moved.`
        : '',
      true,
    );
  }

  /** @param {number} weight */
  figure(weight) {
    const { figures, readings } = this.session.view;
    if (!weight) return '';
    return readings.inAmounts ? readings.amount(weight) : formatFineShare(weight, figures.whole);
  }

  /** @param {Line} line */
  calleesOf({ callees }) {
    const { session } = this;
    const sorted = [...callees].sort((a, b) => b[1] - a[1]);
    const links = sorted.slice(0, MOST_CALLEES).map(([owner, weight]) => {
      const name = session.profile.names.functionName(owner);
      const link = button(
        { class: 'callee', title: `${elide(name, 400)}\nClick for its lines` },
        () => session.change({ source: name }),
        html('span', { class: 'name' }, shorten(withoutAnnotation(name), NAME_COLUMNS)),
        this.figure(weight),
      );
      spotlightOnHover(session, link, owner);
      return link;
    });
    const more = sorted.length - links.length;
    return html('div', { class: 'callees' }, 'calls', ...links, more ? `and ${more} more` : '');
  }

  /**
   * @param {number} number
   * @param {string | undefined} text
   * @param {Line | undefined} line
   * @param {Line} hottest
   */
  row(number, text, line, hottest) {
    const code = text?.split('\t').map(printable).join('\t');
    const row = html(
      'div',
      { class: line === hottest && number ? 'line hottest' : 'line' },
      html('span', { class: 'self' }, this.figure(line?.self ?? 0)),
      html('span', { class: 'total' }, this.figure(line?.total ?? 0)),
      html('span', { class: 'number' }, String(number || '')),
      html(
        'div',
        {},
        code ? html('code', {}, code) : '',
        line?.callees.size ? this.calleesOf(line) : '',
      ),
    );
    row.style.setProperty('--heat', String(Math.min(1, (line?.total ?? 0) / hottest.total)));
    return row;
  }

  /**
   * @param {string} file
   * @param {Line[]} lines all of the function's
   */
  section(file, lines) {
    const text = this.excerpts().get(file)?.lines ?? {};
    const here = new Map(lines.filter((it) => it.file === file).map((it) => [it.number, it]));
    const numbers = new Set(here.keys());
    for (const number of here.keys()) {
      for (let near = number - CONTEXT_LINES; near <= number + CONTEXT_LINES; near++) {
        if (near in text) numbers.add(near);
      }
    }
    const rows = [...numbers]
      .sort((a, b) => a - b)
      .map((number, i) => {
        const row = this.row(number, text[number], here.get(number), lines[0]);
        row.classList.toggle('apart', i > 0 && number in text && !numbers.has(number - 1));
        return row;
      });
    const labels = ['Self', 'Total', 'Line'].map((it) => html('span', {}, it));
    const path = html('span', { title: file }, html('bdi', {}, printable(file)));
    return [html('div', { class: 'file' }, ...labels, path), ...rows];
  }

  update() {
    const { state, view, profile } = this.session;
    const owner =
      this.shown[0] === state.source
        ? Number(this.shown[1])
        : profile.names.findFunction(state.source);
    this.element.hidden = owner === NO_FUNCTION;
    const wanted = [state.source, owner, view.figures, state.own];
    if (wanted.every((it, i) => it === this.shown[i])) return;
    this.shown = wanted;
    if (owner === NO_FUNCTION) return;
    const ownOnly = state.own && profile.names.isOwn(owner);
    const lines = linesOf(view.figures, profile.names.framesOf(owner), ownOnly);
    this.files = [...new Set(lines.filter((it) => it.number).map((it) => it.file))];
    this.title.textContent = shorten(withoutAnnotation(state.source), 2 * NAME_COLUMNS);
    this.explain(lines);
    const unplaced = lines.filter((it) => !it.number);
    this.rows.replaceChildren(
      ...this.files.flatMap((file) => this.section(file, lines)),
      ...unplaced.map((line) => this.row(0, 'no line', line, lines[0])),
    );
    const hottest = this.rows.querySelector('.hottest');
    if (hottest instanceof HTMLElement) {
      this.rows.scrollTop = hottest.offsetTop - this.rows.clientHeight / 2;
    }
  }
}
