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
 * @property {'main' | 'vanished' | 'callers' | 'lane'} role with the earlier widths, what is new
 *   stands where the vanished stacks do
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
 * @property {(node: number) => import('./noise.js').Change} [change] if two profiles are compared
 * @property {Float64Array} weight what is drawn: `total` or `before`, or what only the other has
 * @property {boolean} [isEarlier] whether that is from the earlier profile
 * @property {boolean} [isAside] whether that is from the profile that does not give the widths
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
 * @property {number} [divider] to the left of the vanished or new stacks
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
 * For each node, the other side's weight in the stacks through it whose last frame the part lacks.
 * Those that may be missing by chance are left out.
 * @param {Part} part
 * @param {Float64Array} other
 */
function sumMissing({ tree, weight, change }, other) {
  const { count, parent, after } = tree;
  const missing = new Float64Array(count);
  for (let node = 0; node < count;) {
    const isMissing = !weight[node] && other[node] && (!node || change?.(node).standsOut);
    if (isMissing) missing.set(other.subarray(node, after[node]), node);
    for (let at = node; isMissing && at; at = parent[at]) missing[parent[at]] += other[node];
    node = weight[node] ? node + 1 : after[node];
  }
  return missing;
}

/** Weighs shapes, and places their frames. */
class GraphMaker {
  /**
   * @param {Figures} figures
   * @param {State} state
   * @param {Uint8Array} [stacks] 1 for those that count
   */
  constructor(figures, { heaviest, earlier }, stacks) {
    /** @type {(weights: Float64Array) => Float64Array} */
    const kept = (weights) => (stacks ? weights.map((it, stack) => it * stacks[stack]) : weights);
    this.weights = kept(figures.weights);
    this.before = figures.before && kept(figures.before);
    this.kept = kept;
    this.noise = figures.noise;
    this.earlier = Boolean(this.noise) && earlier;
    this.place = heaviest ? placeByWeight : placeByName;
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
    const drawn = this.earlier && before ? before : total;
    const isAside = role === 'callers' && !drawn[0] && Boolean(this.noise);
    const isEarlier = this.earlier !== isAside;
    const weight = isEarlier && before ? before : total;
    const change = this.noise?.ofFrames(tree, (it) => tree.sumUp(shape.gather(this.kept(it))));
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
      change,
      weight,
      isEarlier,
      isAside,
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
    const gone = before && this.noise ? sumMissing(main, this.earlier ? total : before) : null;
    if (!gone?.[0]) return { parts: [main], extent: width || 1 };
    const gap = width ? (width + gone[0]) * VANISHED_GAP : 0;
    const places = this.place(tree, gone, width + gap);
    /** @type {Part} */
    const aside = { ...main, role: 'vanished', isAside: true, isEarlier: !this.earlier };
    const label = this.earlier ? 'new' : 'vanished';
    const parts = [main, { ...aside, label, weight: gone, size: gone, ...places }];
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
      const maker = new GraphMaker(figures, state);
      const main = maker.part('main', callees);
      const scene = maker.scene(main, main.weight[0]);
      if (main.weight[0] || scene.parts.length > 1) {
        return { ...scene, parts: [...scene.parts, maker.part('callers', callers)] };
      }
    }
    if (state.timeline && profile.moments.count && !figures.before) {
      return chartScene(profile, this.shape(state), figures.selection.counts, this.pauseName);
    }
    const maker = new GraphMaker(figures, state, within?.stacks);
    const main = maker.part('main', this.shape(state), within?.label);
    const whole = main.isEarlier ? figures.totalBefore : figures.whole;
    return { ...maker.scene(main, within ? main.weight[0] : whole), stacks: within?.stacks };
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
 * Whether the frame stands for stacks that have vanished or, with the earlier widths, are new.
 * @param {Frame} frame
 */
export function isVanished({ part }) {
  return Boolean(part.isAside);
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
