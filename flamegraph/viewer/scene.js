// What there is to draw under the current switches, before any zoom.

import { chartScene } from './chart.js';
import { NO_FUNCTION } from './names.js';
import { Shape } from './shape.js';

const VANISHED_GAP = 0.01;

/** @typedef {import('./tree.js').Tree} Tree */
/** @typedef {import('./figures.js').Figures} Figures */
/** @typedef {import('./state.js').State} State */

/**
 * @typedef {object} Part One tree of a scene. Starts and sizes are weights, or times.
 * @property {'main' | 'vanished' | 'callers' | 'lane'} role
 * @property {string} label of its root, unless that has a name
 * @property {number} row of its root
 * @property {Shape} shape
 * @property {Tree} tree the shape's, except in a lane
 * @property {Int32Array} [sources] in a lane: each node's in the shape, or -1 for a pause
 * @property {string} [thread] of a lane: its key
 * @property {number} [lastDepth] that a lane has room for, if it has deeper frames
 * @property {Float64Array} self
 * @property {Float64Array} total
 * @property {Float64Array | null} before the totals that these are compared with
 * @property {Float64Array} weight what is drawn: `total`, or else what has vanished
 * @property {Float64Array} start
 * @property {Float64Array} size
 * @property {{next: Int32Array, after: Int32Array}} [order] of drawing, unless that is the tree's
 */

/**
 * @typedef {object} Scene
 * @property {Part[]} parts
 * @property {number} extent the size of the full width
 * @property {boolean} [isChart]
 * @property {boolean} [hasClock]
 * @property {number} [rows] if that does not depend on the zoom
 * @property {number} [divider] to the left of the vanished stacks
 * @property {Uint8Array} [stacks] 1 for those that it holds, if the shape has more
 */

/**
 * @typedef {object} Frame
 * @property {Part} part
 * @property {number} node
 */

/**
 * @param {Tree} tree
 * @param {Float64Array} weight
 * @param {number} rootStart
 */
function placeByName({ count, parent, after }, weight, rootStart) {
  const start = new Float64Array(count);
  const nextStart = new Float64Array(count);
  start[0] = nextStart[0] = rootStart;
  for (let node = 1; node < count; node = weight[node] ? node + 1 : after[node]) {
    start[node] = nextStart[node] = nextStart[parent[node]];
    nextStart[parent[node]] += weight[node];
  }
  return { start };
}

/**
 * @param {Tree} tree
 * @param {Float64Array} weight
 * @param {number} rootStart
 */
function placeByWeight(tree, weight, rootStart) {
  const start = new Float64Array(tree.count);
  const [next, after] = [new Int32Array(tree.count), new Int32Array(tree.count)];
  start[0] = rootStart;
  after[0] = tree.count;
  for (let node = 0; node < tree.count; node = weight[node] ? node + 1 : tree.after[node]) {
    const children = tree.children(node).filter((child) => weight[child]);
    if (children.length > 1) children.sort((a, b) => weight[b] - weight[a]);
    next[node] = children[0] ?? after[node];
    for (let i = 0, at = start[node]; i < children.length; at += weight[children[i++]]) {
      start[children[i]] = at;
      after[children[i]] = children[i + 1] ?? after[node];
    }
  }
  return { start, order: { next, after } };
}

/**
 * For each node, the earlier weight of the stacks through it whose last frame is gone.
 * @param {Tree} tree
 * @param {Float64Array} total
 * @param {Float64Array} before
 */
function sumVanished(tree, total, before) {
  const gone = new Float64Array(tree.count);
  for (let node = tree.count - 1; node >= 0; node--) {
    if (!total[node]) gone[node] = before[node];
    if (node) gone[tree.parent[node]] += gone[node];
  }
  return gone;
}

/** Weighs shapes, and places their frames. */
class GraphMaker {
  /**
   * @param {Figures} figures
   * @param {boolean} heaviestFirst
   * @param {Uint8Array} [stacks] 1 for those that count
   */
  constructor(figures, heaviestFirst, stacks) {
    /** @type {(weights: Float64Array) => Float64Array} */
    const kept = (weights) => (stacks ? weights.map((it, stack) => it * stacks[stack]) : weights);
    this.weights = kept(figures.weights);
    this.before = figures.before && kept(figures.before);
    this.showsVanished = figures.profile.differential;
    this.place = heaviestFirst ? placeByWeight : placeByName;
  }

  /**
   * @param {Part['role']} role
   * @param {Shape} shape
   * @returns {Part}
   */
  part(role, shape, label = 'all') {
    const { tree } = shape;
    const self = shape.gather(this.weights);
    const total = tree.sumUp(self);
    const before = this.before && tree.sumUp(shape.gather(this.before));
    const isGone = role === 'callers' && !total[0] && this.showsVanished;
    const weight = isGone && before ? before : total;
    const places = this.place(tree, weight, 0);
    return {
      role,
      label,
      row: 0,
      shape,
      tree,
      self,
      total,
      before,
      weight,
      size: weight,
      ...places,
    };
  }

  /**
   * @param {Part} main
   * @param {number} width the weight that it has room for
   * @returns {Scene}
   */
  scene(main, width) {
    const { tree, total, before } = main;
    const gone = before && this.showsVanished ? sumVanished(tree, total, before) : null;
    if (!gone?.[0]) return { parts: [main], extent: width || 1 };
    const gap = width ? (width + gone[0]) * VANISHED_GAP : 0;
    const places = this.place(tree, gone, width + gap);
    /** @type {Part} */
    const vanished = { ...main, role: 'vanished', label: 'vanished', weight: gone, size: gone };
    const parts = [main, { ...vanished, ...places }];
    return { parts, extent: width + gap + gone[0], divider: width + gap / 2 };
  }
}

export class SceneMaker {
  /**
   * @param {import('./profile.js').Profile} profile
   * @param {import('./settings.js').Settings} settings
   */
  constructor(profile, { neutralColor, marksPauses }) {
    this.profile = profile;
    const { names } = profile;
    this.otherName = names.invent('[no code of yours]', { color: neutralColor });
    this.pauseName = marksPauses ? names.invent('[not running]', { color: neutralColor }) : -1;
    this.whole = Shape.of(profile);
    /** @type {Map<string, Shape>} */
    this.shapes = new Map();
    /** @type {{key: string, sides: Shape[]}} */
    this.lastAround = { key: '', sides: [] };
  }

  /**
   * @param {State} state
   * @returns {Shape}
   */
  shape(state, bottomUp = state.bottomUp) {
    const { names } = this.profile;
    const key = String([state.own || (state.hidePlumbing && 'plumbing'), bottomUp]);
    let shape = this.shapes.get(key);
    if (shape) return shape;
    if (bottomUp) shape = this.shape(state, false).bottomUp(names);
    else if (state.own) shape = this.whole.ownOnly(names, this.otherName);
    else shape = state.hidePlumbing ? this.whole.withoutPlumbing(names) : this.whole;
    this.shapes.set(key, shape);
    return shape;
  }

  /**
   * The callees and the callers of the state's function, or neither. Frames are hidden after the
   * stacks have been cut, so that no switch changes the function's total.
   * @param {State} state
   */
  around({ function: text, own, hidePlumbing }) {
    const { names } = this.profile;
    const key = String([own, hidePlumbing, text]);
    if (key !== this.lastAround.key) {
      const owner = names.findFunction(text);
      let sides = owner === NO_FUNCTION ? [] : this.whole.around(names, owner);
      if (own) sides = sides.map((side) => side.ownOnly(names));
      else if (hidePlumbing && sides.length) {
        sides = [sides[0].withoutPlumbing(names), sides[1].withoutCallingPlumbing(names)];
      }
      this.lastAround = { key, sides };
    }
    return this.lastAround.sides;
  }

  /**
   * @param {State} state
   * @param {Figures} figures
   * @param {{label: string, stacks: Uint8Array} | null} within the only stacks to show
   * @returns {Scene}
   */
  make(state, figures, within) {
    const { profile } = this;
    const [callees, callers] = this.around(state);
    if (callees) {
      const maker = new GraphMaker(figures, state.heaviest);
      const main = maker.part('main', callees);
      const scene = maker.scene(main, main.total[0]);
      if (main.total[0] || scene.parts.length > 1) {
        return { ...scene, parts: [...scene.parts, maker.part('callers', callers)] };
      }
    }
    if (state.timeline && profile.moments.count && !figures.before) {
      return chartScene(profile, this.shape(state), figures.selection.counts, this.pauseName);
    }
    const maker = new GraphMaker(figures, state.heaviest, within?.stacks);
    const main = maker.part('main', this.shape(state), within?.label);
    return { ...maker.scene(main, within ? main.total[0] : figures.whole), stacks: within?.stacks };
  }
}

/**
 * @param {Scene} scene
 * @param {Part['role']} role
 */
export function partIn(scene, role) {
  return scene.parts.find((part) => part.role === role);
}

/**
 * Whether the frame's weight is from the earlier half of a differential profile.
 * @param {Frame} frame
 */
export function isVanished({ part }) {
  return part.weight !== part.total;
}

/**
 * Whether it stands for the time between two samples of a thread.
 * @param {Frame} frame
 */
export function isPause({ part, node }) {
  return part.sources?.[node] === -1;
}

/**
 * Whether it is in a lane that has no room for it, or none for what it calls.
 * @param {Frame} frame
 */
export function isCut({ part: { tree, lastDepth = Infinity }, node }) {
  return tree.depth[node] + Number(tree.after[node] > node + 1) > lastDepth;
}

/**
 * For each stack of the profile, 1 if it passes through the frame.
 * @param {Scene} scene
 * @param {Frame} frame
 */
export function stacksOf({ stacks }, { part, node }) {
  const passes = part.shape.stacksThrough(part.sources ? part.sources[node] : node);
  return stacks ? passes.map((it, stack) => it & stacks[stack]) : passes;
}
