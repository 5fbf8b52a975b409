// Call trees in flat arrays. Nodes are numbered in preorder, from 0 for the root.

import { Origin } from './names.js';

export const NO_NAME = -1;

export class Tree {
  /** @param {number} count */
  constructor(count) {
    this.count = count;
    this.name = new Int32Array(count).fill(NO_NAME);
    this.parent = new Int32Array(count);
    this.self = new Float64Array(count);
    /** The earlier weights of a differential profile. */
    this.selfBefore = new Float64Array(count);
    /** Whether the root's children are threads. */
    this.threads = false;

    // What complete() works out.
    this.depth = new Int32Array(count);
    /** The node that follows each node's descendants. */
    this.after = new Int32Array(count);
    this.total = new Float64Array(count);
    this.totalBefore = new Float64Array(count);
  }

  complete() {
    const { count, parent, depth, after, total, totalBefore } = this;
    total.set(this.self);
    totalBefore.set(this.selfBefore);
    for (let node = 1; node < count; node++) depth[node] = depth[parent[node]] + 1;
    for (let node = count - 1; node > 0; node--) {
      const caller = parent[node];
      after[node] ||= node + 1;
      after[caller] ||= after[node];
      total[caller] += total[node];
      totalBefore[caller] += totalBefore[node];
    }
    after[0] = count;
    return this;
  }

  /** @param {number} node */
  children(node) {
    const found = [];
    for (let child = node + 1; child < this.after[node]; child = this.after[child]) {
      found.push(child);
    }
    return found;
  }

  /** @param {number} node */
  isThread(node) {
    return this.threads && this.depth[node] === 1;
  }

  /**
   * Whether it is the user's code.
   * @param {number} node
   * @param {import('./names.js').Names} names
   */
  isOwn(node, names) {
    return names.list[this.name[node]]?.origin === Origin.OWN && !this.isThread(node);
  }
}

/** Merges stacks that come in any order. Its nodes are numbered as they are made. */
export class TreeBuilder {
  constructor() {
    this.name = [NO_NAME];
    this.parent = [0];
    this.self = [0];
    this.selfBefore = [0];
    /** A hash table of nodes, in which 0 is a free slot. */
    this.slots = new Int32Array(1024);
  }

  /**
   * @param {number} parent
   * @param {number} name
   */
  findSlot(parent, name) {
    const mask = this.slots.length - 1;
    const hash = Math.imul(Math.imul(parent, 0x85ebca6b) ^ name, 0x9e3779b1);
    for (let at = (hash ^ (hash >>> 15)) & mask; ; at = (at + 1) & mask) {
      const node = this.slots[at];
      if (!node || (this.parent[node] === parent && this.name[node] === name)) return at;
    }
  }

  /**
   * Finds or makes the node.
   * @param {number} parent
   * @param {number} name
   */
  child(parent, name) {
    const slot = this.findSlot(parent, name);
    if (this.slots[slot]) return this.slots[slot];
    const node = this.name.push(name) - 1;
    this.parent.push(parent);
    this.self.push(0);
    this.selfBefore.push(0);
    this.slots[slot] = node;
    if (node * 2 > this.slots.length) {
      this.slots = new Int32Array(this.slots.length * 4);
      for (let i = 1; i <= node; i++) this.slots[this.findSlot(this.parent[i], this.name[i])] = i;
    }
    return node;
  }

  /**
   * @param {number} node
   * @param {number} weight
   * @param {number} before
   */
  add(node, weight, before) {
    this.self[node] += weight;
    this.selfBefore[node] += before;
  }

  /**
   * The tree, and where each of the builder's nodes went in it.
   * @param {import('./names.js').Names} names
   * @param {boolean} heaviestFirst otherwise by name
   */
  finish(names, heaviestFirst) {
    const count = this.name.length;
    const total = Float64Array.from(this.self);
    const firstChild = new Int32Array(count);
    const nextSibling = new Int32Array(count);
    for (let node = count - 1; node > 0; node--) {
      total[this.parent[node]] += total[node];
      nextSibling[node] = firstChild[this.parent[node]];
      firstChild[this.parent[node]] = node;
    }
    /** @type {(a: number, b: number) => number} */
    const lastFirst = (a, b) =>
      (heaviestFirst && total[a] - total[b]) || names.compare(this.name[b], this.name[a]);

    const tree = new Tree(count);
    const places = new Int32Array(count);
    const waiting = [0];
    for (let place = 0; place < count; place++) {
      const node = waiting.pop() ?? 0;
      places[node] = place;
      tree.name[place] = this.name[node];
      tree.parent[place] = places[this.parent[node]];
      tree.self[place] = this.self[node];
      tree.selfBefore[place] = this.selfBefore[node];
      const children = [];
      for (let child = firstChild[node]; child; child = nextSibling[child]) children.push(child);
      if (children.length > 1) children.sort(lastFirst);
      for (const child of children) waiting.push(child);
    }
    return { tree: tree.complete(), places };
  }
}
