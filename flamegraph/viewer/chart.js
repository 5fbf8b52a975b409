// Flame charts, by the rules of flamegraph/picture/layout_chart.c.

import { Tree } from './tree.js';

const USUAL_INTERVAL = 1e6;
const PAUSE_INTERVALS = 2;
const LONG_PAUSE = 20e6;

/** @typedef {import('./profile.js').Moment} Moment */

/**
 * @typedef {object} Stay A frame for as long as it stayed on one thread's stack.
 * @property {number} node
 * @property {number} parent its caller's index
 * @property {number} start
 * @property {number} end
 * @property {number} self
 */

/** @param {Moment[]} moments */
function medianInterval(moments) {
  const intervals = moments
    .map((next, i) =>
      i && next.thread === moments[i - 1].thread ? next.time - moments[i - 1].time : 0,
    )
    .filter((interval) => interval > 0);
  return Float64Array.from(intervals).sort()[intervals.length >> 1] ?? USUAL_INTERVAL;
}

class Lane {
  /**
   * @param {Tree} source
   * @param {number} thread
   */
  constructor(source, thread) {
    this.source = source;
    this.thread = thread;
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

  /**
   * @param {Moment} moment
   * @param {number} start
   * @param {number} end
   */
  add(moment, start, end) {
    const { source, stays, open } = this;
    const entered = [];
    let kept = source.depth[moment.node] + 1;
    for (let node = moment.node; kept && stays[open[kept - 1]]?.node !== node; kept--) {
      entered.push(node);
      node = source.parent[node];
    }
    this.closeTo(kept);
    for (const node of entered.reverse()) {
      const parent = open[open.length - 1] ?? 0;
      open.push(stays.push({ node, parent, start, end, self: 0 }) - 1);
    }
    stays[open[open.length - 1]].self += moment.weight;
    this.now = end;
  }

  /**
   * @param {string} [name]
   * @returns {import('./scene.js').Part}
   */
  finish(name) {
    this.closeTo(0);
    const tree = new Tree(this.stays.length);
    tree.threads = this.source.threads;
    this.stays.forEach((stay, index) => {
      tree.name[index] = this.source.name[stay.node];
      tree.parent[index] = stay.parent;
      tree.self[index] = stay.self;
    });
    return {
      role: 'lane',
      label: this.thread ? `thread ${this.thread}${name ? ` (${name})` : ''}` : 'all',
      tree: tree.complete(),
      weight: tree.total,
      start: Float64Array.from(this.stays, (stay) => stay.start),
      size: Float64Array.from(this.stays, (stay) => stay.end - stay.start),
    };
  }
}

/**
 * @param {Tree} source
 * @param {Moment[]} moments
 * @param {boolean} weightsAreTimes
 * @param {Map<number, string>} threadNames for the lanes of threads that have lost their frame
 * @returns {import('./scene.js').Scene}
 */
export function chartScene(source, moments, weightsAreTimes, threadNames) {
  const hasClock = moments.some((moment) => moment.time > 0);
  const interval = medianInterval(moments);
  /** @type {Lane[]} */
  const lanes = [];
  let extent = 0;
  moments.forEach((moment, i) => {
    if (moments[i - 1]?.thread !== moment.thread) lanes.push(new Lane(source, moment.thread));
    const lane = lanes[lanes.length - 1];
    if (hasClock) {
      const length = weightsAreTimes ? moment.weight : interval;
      const next = moments[i + 1]?.thread === moment.thread ? moments[i + 1].time : Infinity;
      const pause = next < moment.time || next - moment.time >= PAUSE_INTERVALS * length;
      lane.add(moment, moment.time, pause ? moment.time + length : next);
      const callers = next - lane.now < LONG_PAUSE ? source.depth[moment.node] : 0;
      if (pause) lane.closeTo(Math.max(callers, source.threads ? 2 : 1));
    } else {
      lane.add(moment, lane.now, lane.now + moment.weight);
    }
    extent = Math.max(extent, lane.now);
  });
  return {
    parts: lanes.map((lane) => lane.finish(threadNames.get(lane.thread))),
    extent,
    hasClock,
  };
}
