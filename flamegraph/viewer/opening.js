// Finds the part of a tall graph that says the most.

import { Origin } from './names.js';

/** A narrower frame has no label that is worth reading. */
const READABLE_WIDTH = 45;
/** The view moves away from the root only for more than this gain. */
const GOOD_ENOUGH = 0.9;

/**
 * The first row to show: where the user's own code is widest, or else most labels can be read.
 * @param {import('./layout.js').Layout} layout
 * @param {import('./names.js').Names} names
 * @param {number} rowsInView
 */
export function mostReadableRow({ boxes, endRow }, names, rowsInView) {
  const scores = new Float64Array(endRow + 1);
  for (const { part, node, width, row, crowd } of boxes) {
    if (crowd || width < READABLE_WIDTH || row < 0) continue;
    const isOwn = names.list[part.tree.name[node]]?.origin === Origin.OWN;
    scores[row + 1] += isOwn && !part.tree.isThread(node) ? 5 + width / 10 : 1;
  }
  for (let row = 1; row <= endRow; row++) scores[row] += scores[row - 1];
  const windows = scores.map((before, row) => scores[Math.min(endRow, row + rowsInView)] - before);
  const best = windows.reduce((a, b) => Math.max(a, b));
  if (windows[0] >= GOOD_ENOUGH * best) return 0;
  return windows.indexOf(best);
}
