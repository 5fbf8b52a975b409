// Flame charts, by the rules of flamegraph/picture/layout_chart.c.

import { Unit } from './profile.js';
import { usualInterval } from './samples.js';
import { Tree } from './tree.js';

const PAUSE_INTERVALS = 2;
const SHORT_PAUSE = 20e6;
const PAUSE_PER_TIME_SO_FAR = 4;
const LONG_PAUSE = 100e6;
/** About what a window has, which the lanes share. */
const [USUAL_ROWS, USUAL_WIDTH] = [36, 1400];

/**
 * @typedef {object} Stay A frame for as long as it stayed on one thread's stack.
 * @property {number} node of the source, or -1 for a pause
 * @property {number} parent its caller's index
 * @property {number} start
 * @property {number} end
 * @property {number} self
 */

class Lane {
  /**
   * @param {import('./shape.js').Shape} shape
   * @param {number} pauseName -1 if pauses are left blank
   */
  constructor(shape, pauseName) {
    this.shape = shape;
    this.pauseName = pauseName;
    /** @type {Stay[]} in preorder */
    this.stays = [];
    /** @type {number[]} by depth: the stays that the last sample was in */
    this.open = [];
    this.now = 0;
  }

  /** @param {number} depth */
  closeTo(depth) {
    for (const index of this.open.splice(depth)) this.stays[index].end = this.now;
  }

  /** @param {number} pause */
  closeBeforePause(pause) {
    const { stays, open } = this;
    while (open.length > (this.shape.tree.threads ? 2 : 1)) {
      const soFar = this.now - stays[open[open.length - 1]].start;
      if (pause < Math.min(LONG_PAUSE, SHORT_PAUSE + PAUSE_PER_TIME_SO_FAR * soFar)) break;
      this.closeTo(open.length - 1);
    }
  }

  /**
   * @param {number} leaf
   * @param {number} weight
   * @param {number} start
   * @param {number} end
   */
  add(leaf, weight, start, end) {
    const { stays, open } = this;
    const { tree } = this.shape;
    this.closeBeforePause(start - this.now);
    const entered = [];
    let kept = tree.depth[leaf] + 1;
    for (let node = leaf; kept && stays[open[kept - 1]]?.node !== node; kept--) {
      entered.push(node);
      node = tree.parent[node];
    }
    this.closeTo(kept);
    if (kept && start > this.now && this.pauseName >= 0) {
      stays.push({ node: -1, parent: open[kept - 1], start: this.now, end: start, self: 0 });
    }
    for (const node of entered.reverse()) {
      const parent = open[open.length - 1] ?? 0;
      open.push(stays.push({ node, parent, start, end, self: 0 }) - 1);
    }
    stays[open[open.length - 1]].self += weight;
    this.now = end;
  }

  /**
   * @param {string} label
   * @param {string} thread its key
   * @returns {import('./scene.js').Part}
   */
  finish(label, thread) {
    this.closeTo(0);
    const { stays, shape } = this;
    const tree = new Tree(
      Int32Array.from(stays, ({ node }) => (node < 0 ? this.pauseName : shape.tree.name[node])),
      Int32Array.from(stays, (stay) => stay.parent),
      shape.tree.threads,
    );
    const self = Float64Array.from(stays, (stay) => stay.self);
    const total = tree.sumUp(self);
    return {
      ...{
        role: 'lane',
        label,
        thread,
        row: 0,
        shape,
        tree,
        self,
        total,
        before: null,
        weight: total,
      },
      sources: Int32Array.from(stays, (stay) => stay.node),
      start: Float64Array.from(stays, (stay) => stay.start),
      size: Float64Array.from(stays, (stay) => stay.end - stay.start),
    };
  }
}

/**
 * Gives each lane a height that no zoom changes, so that none ever moves. That is room for what is
 * wide enough to draw at first, since the deepest stack would often fill a window. The last lane
 * has nothing beyond it, and is never cut.
 * @param {import('./scene.js').Part[]} lanes
 * @param {number} extent
 */
function stackLanes(lanes, extent) {
  let row = 0;
  for (const lane of lanes) {
    let [deepest, deepestDrawn] = [0, 0];
    lane.tree.depth.forEach((depth, node) => {
      deepest = Math.max(deepest, depth);
      if (lane.size[node] * USUAL_WIDTH >= extent) deepestDrawn = Math.max(deepestDrawn, depth);
    });
    const room = Math.max(deepestDrawn + 1, Math.floor(USUAL_ROWS / lanes.length) - 2);
    if (room < deepest && lane !== lanes[lanes.length - 1]) lane.lastDepth = room;
    lane.row = row;
    row += (lane.lastDepth ?? deepest) + 2;
  }
  return row - 1;
}

/**
 * @param {import('./profile.js').Profile} profile
 * @param {import('./shape.js').Shape} shape
 * @param {Uint8Array} counts for each thread, 1 if it is shown
 * @param {number} pauseName
 * @returns {import('./scene.js').Scene}
 */
export function chartScene({ moments, threads, unit }, shape, counts, pauseName) {
  const { count, time, thread, stack, weight, span } = moments;
  const interval = usualInterval(moments);
  /** @type {import('./scene.js').Part[]} */
  const parts = [];
  let extent = span;
  for (let first = 0, end = 0; first < count; first = end) {
    while (end < count && thread[end] === thread[first]) end++;
    if (!counts[thread[first]]) continue;
    const lane = new Lane(shape, pauseName);
    for (let i = first; i < end; i++) {
      const length = !span || unit === Unit.NANOSECONDS ? weight[i] : interval;
      const start = span ? time[i] : lane.now;
      const next = span && i + 1 < end ? time[i + 1] : Infinity;
      const pauses = next < start || next - start >= PAUSE_INTERVALS * length;
      lane.add(shape.ends[stack[i]], weight[i], start, pauses ? start + length : next);
      extent = Math.max(extent, lane.now);
    }
    const { id, key, name } = threads.list[thread[first]];
    const suffix = name && !shape.tree.threads ? ` (${name})` : '';
    parts.push(lane.finish(id ? `thread ${id}${suffix}` : 'all', key));
  }
  return { parts, extent, isChart: true, hasClock: span > 0, rows: stackLanes(parts, extent) };
}
