// The keyboard. help.js lists the keys.

import { SWITCHES } from './header.js';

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
function moveSelection({ session, graph, tooltip }, across, up) {
  const { boxes } = graph.layout;
  const from = session.selected && graph.layout.boxOf(session.selected);
  const firstRow = Math.ceil(graph.nearestRow());
  const to = from
    ? neighbour(boxes, from, across, session.state.icicle ? -up : up)
    : boxes
        .filter((box) => box.row === firstRow && !box.crowd)
        .sort((a, b) => b.width - a.width)[0];
  if (!to) return;
  // Otherwise Enter would press the button that Tab had gone to.
  graph.scroller.focus({ preventScroll: true });
  session.select(to);
  const [x, y] = graph.centerOf(to);
  tooltip.show(to, x, y);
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
  const { session, graph, searchBox, footer, help, theme } = viewer;
  const target = () => (graph.hovered && !graph.hovered.crowd ? graph.hovered : session.selected);
  /** @type {Record<string, () => void>} */
  const actions = {
    ArrowLeft: () => moveSelection(viewer, -1, 0),
    ArrowRight: () => moveSelection(viewer, 1, 0),
    ArrowUp: () => moveSelection(viewer, 0, 1),
    ArrowDown: () => moveSelection(viewer, 0, -1),
    PageUp: () => turnPage(viewer, -1),
    PageDown: () => turnPage(viewer, 1),
    Enter: () => session.selected && session.zoomTo(session.selected),
    Backspace: () => session.zoomOut(),
    Escape: () => (help.element.hidden ? session.stepBack() : help.toggle()),
    '+': () => session.magnify(2),
    '=': () => session.magnify(2),
    '-': () => session.magnify(0.5),
    '/': () => searchBox.focus(),
    '?': () => help.toggle(),
    n: () => searchBox.step(1),
    N: () => searchBox.step(-1),
    c: () => {
      session.select(target());
      footer.copy(session.selected);
    },
    f: () => footer.showAround(target()),
    t: () => session.toggle('table'),
    d: () => theme.toggle(),
  };
  for (const [key, letter] of SWITCHES) actions[letter] = () => session.toggle(key);
  return new Map(Object.entries(actions));
}

/** @param {import('./main.js').Viewer} viewer */
export function listenToKeys(viewer) {
  const actions = keyActions(viewer);
  document.addEventListener('keydown', (event) => {
    const { key, target } = event;
    const withControl = event.ctrlKey || event.metaKey;
    const isFind = key === 'F3' || (withControl && key === 'f');
    const isTaken =
      withControl ||
      event.altKey ||
      target instanceof HTMLInputElement ||
      (target instanceof HTMLButtonElement && key === 'Enter');
    const action = isFind ? actions.get('/') : !isTaken && actions.get(key);
    if (!action) return;
    event.preventDefault();
    action();
  });
}
