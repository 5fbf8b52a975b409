// The keyboard. help.js lists the keys.

import { SWITCHES } from './header.js';
import { NO_FUNCTION } from './names.js';

/** How much of the window a key pans by. */
const PAN_SHARE = 0.25;

/** @typedef {import('./layout.js').Box} Box */

/**
 * The box to go to from another: the nearest at its side, or the widest that it touches.
 * @param {Box[]} boxes
 * @param {Box} from
 * @param {number} across -1, 0 or 1
 * @param {number} rows -1, 0 or 1; a gap between lanes is stepped over
 */
function neighbour(boxes, from, across, rows) {
  /** @param {Box} box */
  const overlap = (box) =>
    Math.min(box.x + box.width, from.x + from.width) - Math.max(box.x, from.x);
  const frames = boxes.filter((box) => !box.crowd);
  if (across) {
    const beside = frames.filter((box) => box.row === from.row && (box.x - from.x) * across > 0);
    return beside.sort((a, b) => (a.x - b.x) * across)[0];
  }
  const touching = frames.filter((box) => box.row === from.row + rows && overlap(box) > 1e-6);
  const lanes = frames.filter((box) => !box.node && (box.row - from.row) * rows > 0);
  return (
    touching.sort((a, b) => overlap(b) - overlap(a))[0] ??
    lanes.sort((a, b) => (a.row - b.row) * rows)[0]
  );
}

/**
 * @param {import('./main.js').Viewer} viewer
 * @param {number} across
 * @param {number} up
 */
function moveSelection({ session, graph }, across, up) {
  const { boxes } = graph.layout;
  const from = session.selected && graph.layout.boxOf(session.selected);
  const firstRow = Math.ceil(graph.nearestRow());
  const to = from
    ? neighbour(boxes, from, across, session.state.icicle ? -up : up)
    : boxes
        .filter((box) => box.row >= firstRow && !box.crowd)
        .sort((a, b) => a.row - b.row || b.width - a.width)[0];
  if (!to) return;
  // Otherwise Enter would press the button that Tab had gone to.
  graph.focus();
  session.select(to);
}

/**
 * Steps through the rows of the table or of the threads, if one of them has the focus.
 * @param {1 | -1} direction
 */
function moveInList(direction) {
  const focused = document.activeElement;
  const buttons = [...(focused?.closest('#rows, #thread-rows')?.querySelectorAll('button') ?? [])];
  buttons[buttons.findIndex((it) => it === focused) + direction]?.focus();
  return buttons.length > 0;
}

/**
 * @param {import('./main.js').Viewer} viewer
 * @param {1 | -1} direction
 */
function turnPage({ graph, pointer }, direction) {
  pointer.leave();
  graph.scroller.scrollBy(0, 0.9 * direction * graph.height);
}

/** @param {import('./main.js').Viewer} viewer */
function keyActions(viewer) {
  const { session, graph, searchBox, footer, help, theme, table, strip } = viewer;
  const pointed = () => (graph.hovered?.crowd ? undefined : graph.hovered);
  /** @type {Record<string, () => unknown>} */
  const actions = {
    ArrowLeft: () => moveSelection(viewer, -1, 0),
    ArrowRight: () => moveSelection(viewer, 1, 0),
    ArrowUp: () => moveInList(-1) || moveSelection(viewer, 0, 1),
    ArrowDown: () => moveInList(1) || moveSelection(viewer, 0, -1),
    'Shift ArrowLeft': () => session.pan(-PAN_SHARE),
    'Shift ArrowRight': () => session.pan(PAN_SHARE),
    PageUp: () => turnPage(viewer, -1),
    PageDown: () => turnPage(viewer, 1),
    Enter: () => session.selected && session.zoomTo(session.selected),
    Backspace: () => session.zoomOut(),
    Escape: () => session.stepBack(),
    '+': () => session.magnify(2),
    '=': () => session.magnify(2),
    '-': () => session.magnify(0.5),
    '/': () => searchBox.focus(),
    '?': () => help.toggle(),
    n: () => searchBox.step(1),
    N: () => searchBox.step(-1),
    c: () => {
      session.select(pointed() ?? session.selected);
      footer.copy(session.selected);
    },
    f: () => footer.showAround(pointed() ?? session.selected),
    v: () => {
      const owner = pointed() ? session.view.functionOf(pointed()) : session.currentFunction();
      session.toggleFunction('source', owner);
    },
    t: () => {
      session.toggle('table');
      table.focus();
      // The graph stays as it is until the user goes to a row.
      session.shineOn(NO_FUNCTION);
    },
    s: () => strip?.track.element.focus(),
    r: () => {
      session.toggle('threadRows');
      strip?.rows[0]?.picker.focus();
    },
    x: () => session.toggle('compare'),
    d: () => theme.toggle(),
  };
  for (const [key, letter] of SWITCHES) actions[letter] = () => session.toggle(key);
  return new Map(Object.entries(actions));
}

/** @param {import('./main.js').Viewer} viewer */
export function listenToKeys(viewer) {
  const { session, help, pointer } = viewer;
  const actions = keyActions(viewer);
  document.addEventListener('keydown', (event) => {
    const { key, target } = event;
    if (!help.element.hidden) {
      if (key === 'Escape' || key === '?') help.toggle();
      return;
    }
    const withControl = event.ctrlKey || event.metaKey;
    const isFind = key === 'F3' || (withControl && key === 'f');
    const isTaken =
      withControl ||
      event.altKey ||
      target instanceof HTMLInputElement ||
      (target instanceof HTMLButtonElement && key === 'Enter') ||
      (target === viewer.source.rows && /^(Arrow|Page)/.test(key));
    const usual = (event.shiftKey && actions.get(`Shift ${key}`)) || actions.get(key);
    const action = isFind ? actions.get('/') : !isTaken && usual;
    if (!action) return;
    event.preventDefault();
    const { selected } = session;
    action();
    if (session.selected !== selected && /^(Arrow|Enter|[nN]$)/.test(key))
      pointer.describeSelected();
  });
}
