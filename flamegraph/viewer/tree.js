// Call trees in flat arrays. Nodes are numbered in preorder, from 0 for the root.

import { Origin } from './names.js';

export const NO_NAME = -1;

/** The frames of a set of stacks. It has no weights, so that every selection can share it. */
export class Tree {
  /**
   * @param {Int32Array} name
   * @param {Int32Array} parent
   * @param {boolean} threads whether the root's children are threads
   */
  constructor(name, parent, threads = false) {
    const count = name.length;
    const depth = new Int32Array(count);
    const after = new Int32Array(count);
    for (let node = 1; node < count; node++) depth[node] = depth[parent[node]] + 1;
    for (let node = count - 1; node > 0; node--) {
      after[node] ||= node + 1;
      after[parent[node]] ||= after[node];
    }
    after[0] = count;
    this.count = count;
    this.name = name;
    this.parent = parent;
    this.threads = threads;
    this.depth = depth;
    /** The node that follows each node's descendants. */
    this.after = after;
  }

  /**
   * For each node, its own weight and that of its descendants.
   * @param {Float64Array} self
   */
  sumUp(self) {
    const { parent } = this;
    const total = self.slice();
    for (let node = this.count - 1; node > 0; node--) total[parent[node]] += total[node];
    return total;
  }

  /**
   * For each node, 1 if it or a caller has one of the names.
   * @param {Uint8Array} ofName
   * @param {number} first 1 to pass over the root
   */
  holding(ofName, first = 0) {
    const holds = new Uint8Array(this.count);
    for (const node of this.outermost(ofName, first)) holds.fill(1, node, this.after[node]);
    return holds;
  }

  /**
   * The nodes that have one of the names, and no caller that has.
   * @param {Uint8Array} ofName
   * @param {number} first 1 to pass over the root
   */
  outermost(ofName, first) {
    const { name, after } = this;
    const found = [];
    for (let node = name[0] === NO_NAME ? 1 : first; node < this.count;) {
      const isMarked = ofName[name[node]];
      if (isMarked) found.push(node);
      node = isMarked ? after[node] : node + 1;
    }
    return found;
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
    return names.origins[this.name[node]] === Origin.OWN && !this.isThread(node);
  }
}

/** Merges stacks that come in any order. Its nodes are numbered as they are made. */
export class TreeBuilder {
  constructor() {
    this.name = [NO_NAME];
    this.parent = [0];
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
    this.slots[slot] = node;
    if (node * 2 > this.slots.length) {
      this.slots = new Int32Array(this.slots.length * 4);
      for (let i = 1; i <= node; i++) this.slots[this.findSlot(this.parent[i], this.name[i])] = i;
    }
    return node;
  }

  /**
   * The tree, with children in the order of their names, and where each of the builder's nodes went.
   * @param {import('./names.js').Names} names
   */
  finish(names) {
    const count = this.name.length;
    const firstChild = new Int32Array(count);
    const nextSibling = new Int32Array(count);
    for (let node = count - 1; node > 0; node--) {
      nextSibling[node] = firstChild[this.parent[node]];
      firstChild[this.parent[node]] = node;
    }
    /** @type {(a: number, b: number) => number} */
    const lastFirst = (a, b) => names.compare(this.name[b], this.name[a]);

    const name = new Int32Array(count);
    const parent = new Int32Array(count);
    const places = new Int32Array(count);
    const waiting = [0];
    for (let place = 0; place < count; place++) {
      const node = waiting.pop() ?? 0;
      places[node] = place;
      name[place] = this.name[node];
      parent[place] = places[this.parent[node]];
      const children = [];
      for (let child = firstChild[node]; child; child = nextSibling[child]) children.push(child);
      if (children.length > 1) children.sort(lastFirst);
      for (const child of children) waiting.push(child);
    }
    return { tree: new Tree(name, parent), places };
  }
}
