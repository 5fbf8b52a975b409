// What there is to draw under the current switches, before any zoom.

import { chartScene } from './chart.js';
import { Unit } from './profile.js';
import { Reshaper } from './reshape.js';

const VANISHED_GAP = 0.01;

/** @typedef {import('./tree.js').Tree} Tree */

/**
 * @typedef {object} Part One tree of a scene. Starts and sizes are weights, or times.
 * @property {'main' | 'vanished' | 'callers' | 'lane'} role
 * @property {string} label of its root, unless that has a name
 * @property {Tree} tree
 * @property {Float64Array} weight
 * @property {Float64Array} start
 * @property {Float64Array} size
 */

/**
 * @typedef {object} Scene
 * @property {Part[]} parts
 * @property {number} extent the size of the full width
 * @property {boolean} hasClock
 * @property {number} [divider] to the left of the vanished stacks
 */

/**
 * @typedef {object} Frame
 * @property {Part} part
 * @property {number} node
 */

/**
 * @param {Part['role']} role
 * @param {Tree} tree
 * @param {Float64Array} weight
 * @param {number} rootStart
 * @returns {Part}
 */
function partOf(role, tree, weight = tree.total, rootStart = 0) {
  const start = new Float64Array(tree.count);
  const nextStart = new Float64Array(tree.count);
  start[0] = nextStart[0] = rootStart;
  for (let node = 1; node < tree.count; node++) {
    start[node] = nextStart[node] = nextStart[tree.parent[node]];
    nextStart[tree.parent[node]] += weight[node];
  }
  const label = role === 'vanished' ? 'vanished' : 'all';
  return { role, label, tree, weight, start, size: weight };
}

/**
 * For each node, the earlier weight of the stacks through it whose last frame is gone.
 * @param {Tree} tree
 */
function sumVanished(tree) {
  const gone = new Float64Array(tree.count);
  for (let node = tree.count - 1; node >= 0; node--) {
    if (!tree.total[node]) gone[node] = tree.totalBefore[node];
    if (node) gone[tree.parent[node]] += gone[node];
  }
  return gone;
}

/**
 * @param {Tree} tree
 * @param {number} fullWeight
 * @returns {Scene}
 */
function graphScene(tree, fullWeight) {
  const parts = [partOf('main', tree)];
  const gone = tree.totalBefore[0] ? sumVanished(tree) : null;
  if (!gone?.[0]) return { parts, extent: fullWeight, hasClock: false };
  const gap = fullWeight ? (fullWeight + gone[0]) * VANISHED_GAP : 0;
  parts.push(partOf('vanished', tree, gone, fullWeight + gap));
  const divider = fullWeight + gap / 2;
  return { parts, extent: fullWeight + gap + gone[0], hasClock: false, divider };
}

export class SceneMaker {
  /**
   * @param {import('./profile.js').Profile} profile
   * @param {import('./settings.js').Settings} settings
   */
  constructor(profile, settings) {
    this.profile = profile;
    /** What shares are of. */
    this.fullWeight = Math.max(profile.tree.total[0], settings.total);
    this.otherName = profile.names.invent('[no code of yours]', { color: settings.neutralColor });
    /** @type {import('./reshape.js').Reshaped | undefined} */
    this.own = undefined;
  }

  /** The name that each thread had last. */
  threadNames() {
    const { tree, timeline, names } = this.profile;
    /** @type {Map<number, string>} */
    const found = new Map();
    for (const [thread, leaf] of new Map(timeline.map((it) => [it.thread, it.node]))) {
      let node = leaf;
      while (tree.depth[node] > 1) node = tree.parent[node];
      if (tree.isThread(node)) found.set(thread, names.text(tree.name[node]));
    }
    return found;
  }

  ownCode() {
    const { names, tree } = this.profile;
    this.own ??= new Reshaper(names, false).ownOnly(tree, this.otherName);
    return this.own;
  }

  /**
   * @param {Tree} tree
   * @param {Reshaper} reshaper
   * @param {string} owner
   * @returns {Scene | undefined} nothing if the tree lacks the function
   */
  functionScene(tree, reshaper, owner) {
    const { names } = this.profile;
    const isFrame = names.framesOf(owner);
    const { callees, callers } = reshaper.around(tree, isFrame);
    if (!callees.total[0] && !callees.totalBefore[0]) return undefined;
    const exact = names.list.findIndex((_, id) => isFrame[id] && names.annotated(id) === owner);
    const model = names.list[exact < 0 ? isFrame.indexOf(1) : exact];
    callees.name[0] = callers.name[0] = exact < 0 ? names.invent(owner, model) : exact;
    const scene = graphScene(callees, callees.total[0]);
    const remains = callers.total[0] > 0;
    scene.parts.push(partOf('callers', callers, remains ? callers.total : callers.totalBefore));
    return scene;
  }

  /**
   * @param {import('./state.js').State} state
   * @returns {Scene}
   */
  make(state) {
    const { profile } = this;
    const charted = state.timeline && profile.timeline.length > 0;
    const reshaper = new Reshaper(profile.names, state.heaviest);
    let { tree, timeline } = profile;
    /** @param {import('./reshape.js').Reshaped} next */
    const become = (next) => {
      tree = next.tree;
      if (charted) timeline = timeline.map((it) => ({ ...it, node: next.ends[it.node] }));
    };

    if (state.own) become(this.ownCode());
    else if (state.hidePlumbing) become(reshaper.withoutPlumbing(tree));
    const around = state.function && this.functionScene(tree, reshaper, state.function);
    if (around) return around;
    if (state.bottomUp) become(reshaper.bottomUp(tree));
    else if (state.heaviest) become(reshaper.reordered(tree));
    if (!charted) return graphScene(tree, this.fullWeight);
    const threadNames = tree.threads || state.bottomUp ? new Map() : this.threadNames();
    return chartScene(tree, timeline, profile.unit === Unit.NANOSECONDS, threadNames);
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
 * A frame as the URL has it.
 * @param {Scene} scene
 * @param {Frame} frame
 */
export function frameKey(scene, { part, node }) {
  return `${scene.parts.indexOf(part)}.${node}`;
}

/**
 * @param {Scene} scene
 * @param {string} key
 * @returns {Frame | null}
 */
export function frameByKey(scene, key) {
  const [index, node] = key.split('.').map(Number);
  const part = scene.parts[index];
  return part?.size[node] > 0 ? { part, node } : null;
}

/**
 * Whether the frame's weight is from the earlier half of a differential profile.
 * @param {Frame} frame
 */
export function isVanished({ part }) {
  return part.weight !== part.tree.total;
}

/**
 * The frame with the same stack in another scene.
 * @param {Scene} scene
 * @param {Frame} frame
 * @returns {Frame | null}
 */
export function findSameFrame(scene, frame) {
  const { role, label, tree } = frame.part;
  const part = scene.parts.find((it) => it.role === role && it.label === label);
  if (!part || role === 'lane') return null;
  const path = [];
  for (let node = frame.node; node; node = tree.parent[node]) path.push(tree.name[node]);
  let node = 0;
  for (const name of path.reverse()) {
    const child = part.tree.children(node).find((it) => part.tree.name[it] === name);
    if (!child) return null;
    node = child;
  }
  return { part, node };
}
