// Finds a frame again: from the address, in another recording, or under other switches.

import { shorten } from './label.js';
import { NO_NAME } from './tree.js';

const LABEL_COLUMNS = 60;
const KEY = /^(?:(vanished|callers)!)?(.*)@(\w+)$/s;

/** @typedef {import('./names.js').Names} Names */
/** @typedef {import('./shape.js').Shape} Shape */

/**
 * @typedef {object} Place A frame, whatever the weights are.
 * @property {string} role of its part
 * @property {Shape} shape
 * @property {number} node
 */

/**
 * @param {Names} names
 * @param {number} name
 */
function hashOfName(names, name) {
  if (name === NO_NAME) return 0;
  return names.list[name].bytes.reduce((hash, it) => Math.imul(hash ^ it, 0x01000193), 0x811c9dc5);
}

/** @type {(ofCallers: number, ofName: number) => number} */
const hashOfStack = (ofCallers, ofName) =>
  Math.imul(ofCallers ^ (ofCallers >>> 15) ^ ofName, 0x9e3779b1) >>> 0;

/** @type {(names: Names, name: number) => string} */
const labelOfName = (names, name) =>
  name === NO_NAME ? '' : shorten(names.text(name), LABEL_COLUMNS);

/**
 * The frame's name and a hash of its stack, neither of which depends on the other stacks.
 * @param {Names} names
 * @param {Place | null} place
 */
export function keyOfPlace(names, place) {
  if (!place || (!place.node && place.role !== 'vanished')) return '';
  const { tree } = place.shape;
  const path = [];
  for (let node = place.node; node; node = tree.parent[node]) path.push(tree.name[node]);
  const hash = path.reduceRight((sum, name) => hashOfStack(sum, hashOfName(names, name)), 0);
  const role = place.role === 'main' ? '' : `${place.role}!`;
  return `${role}${labelOfName(names, tree.name[place.node])}@${hash.toString(36)}`;
}

/**
 * The frame with the same stack, or else the heaviest with the same name.
 * @param {import('./profile.js').Profile} profile
 * @param {string} key
 * @param {Shape[]} shapes the main one, and the callers if there are any
 * @returns {Place | null}
 */
export function placeOfKey({ names, weights }, key, shapes) {
  const [, role = 'main', label, hash] = KEY.exec(key) ?? [];
  const shape = hash ? shapes[Number(role === 'callers')] : undefined;
  if (!shape) return null;
  const { tree } = shape;
  const ofName = names.list.map((_, name) => hashOfName(names, name));
  const hashes = new Uint32Array(tree.count);
  for (let node = 1; node < tree.count; node++) {
    hashes[node] = hashOfStack(hashes[tree.parent[node]], ofName[tree.name[node]]);
  }
  const wanted = parseInt(hash, 36);
  const exact = hashes.findIndex(
    (it, node) => it === wanted && labelOfName(names, tree.name[node]) === label,
  );
  if (exact >= 0) return { role, shape, node: exact };
  const isNamed = Uint8Array.from(ofName, (_, name) => Number(labelOfName(names, name) === label));
  const total = tree.sumUp(shape.gather(weights));
  const [node] = tree.outermost(isNamed, 1).sort((a, b) => total[b] - total[a]);
  return node ? { role, shape, node } : null;
}

/**
 * The frame of another shape that best stands for this one: the same function, with most of the
 * same stacks; or, if that is hidden, the narrowest frame that has them all.
 * @param {import('./profile.js').Profile} profile
 * @param {Place} place
 * @param {Shape} shape
 * @returns {Place}
 */
export function carryPlace({ weights, weightsBefore }, place, shape) {
  if (place.shape === shape || !place.node) return { ...place, shape };
  const from = place.shape.tree;
  const passes = place.shape.stacksThrough(place.node);
  const { tree } = shape;
  const shared = tree.sumUp(
    shape.gather(weights.map((it, stack) => passes[stack] * (it + (weightsBefore?.[stack] ?? 0)))),
  );
  const name = from.name[place.node];
  let outerCalls = 0;
  for (let node = from.parent[place.node]; node; node = from.parent[node]) {
    outerCalls += Number(from.name[node] === name);
  }
  let [named, narrowest] = [0, 0];
  for (let node = 1, passed = 0; node < tree.count; node++) {
    if (shared[node] >= shared[0] * (1 - 1e-12) && shared[0]) narrowest = node;
    if (tree.name[node] !== name || !shared[node]) continue;
    if (!named || shared[node] > shared[named]) [named, passed] = [node, 0];
    else if (shared[node] === shared[named] && node < tree.after[named] && passed++ < outerCalls) {
      named = node;
    }
  }
  return { ...place, shape, node: named || narrowest };
}
