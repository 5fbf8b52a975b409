// Chooses what a tall graph shows first.

import { Origin } from './names.js';

/** A narrower frame has no label that is worth reading. */
const READABLE_WIDTH = 45;
/** The view moves away from the root only for more than this gain. */
const GOOD_ENOUGH = 0.9;
const ABOUT_AS_GOOD = 0.97;
/** More than Rust's start-up code has, and about half a window. */
const MOST_PLUMBING_ROWS = 24;

/**
 * Whether the average stack passes so many library frames on its way to the user's code that the
 * graph is better read without them.
 * @param {import('./profile.js').Profile} profile
 */
export function isBuriedInPlumbing({ tree, names: { origins }, weights, total }) {
  const { count, name, parent, depth, threads } = tree;
  const ownFrames = new Int32Array(count);
  const plumbing = new Int32Array(count);
  let sum = 0;
  for (let node = 1; node < count; node++) {
    const caller = parent[node];
    const isOwn = origins[name[node]] === Origin.OWN && (caller > 0 || !threads);
    ownFrames[node] = ownFrames[caller] + (isOwn ? 1 : 0);
    plumbing[node] = isOwn ? depth[node] - ownFrames[node] : plumbing[caller];
    if (weights[node]) sum += plumbing[node] * weights[node];
  }
  return sum > MOST_PLUMBING_ROWS * total;
}

/**
 * The first row to show: where the matches or the user's own code are widest, or else where most
 * labels can be read.
 * @param {import('./layout.js').Layout} layout
 * @param {import('./names.js').Names} names
 * @param {number} rowsInView
 */
export function mostReadableRow({ boxes, endRow }, names, rowsInView) {
  const scores = new Float64Array(endRow + 1);
  for (const { part, node, width, row, crowd, marked } of boxes) {
    if (marked && row >= 0) scores[row + 1] += 100 * width;
    if (crowd || width < READABLE_WIDTH || row < 0) continue;
    scores[row + 1] += part.tree.isOwn(node, names) ? 5 + width / 10 : 1;
  }
  for (let row = 1; row <= endRow; row++) scores[row] += scores[row - 1];
  const windows = scores.map((before, row) => scores[Math.min(endRow, row + rowsInView)] - before);
  const best = windows.reduce((a, b) => Math.max(a, b));
  if (windows[0] >= GOOD_ENOUGH * best) return 0;
  // In the middle of the rows that are about as good, so that there is room on both sides.
  let first = windows.indexOf(best);
  let last = first;
  while (windows[first - 1] >= ABOUT_AS_GOOD * best) first--;
  while (windows[last + 1] >= ABOUT_AS_GOOD * best) last++;
  return (first + last) >> 1;
}
