// Other trees made from a tree.

import { Origin } from './names.js';
import { TreeBuilder } from './tree.js';

/** @typedef {import('./tree.js').Tree} Tree */
/** @typedef {import('./names.js').Names} Names */

/**
 * @typedef {object} Reshaped
 * @property {Tree} tree
 * @property {Int32Array} ends where the stack that ended at each node of the source now ends
 */

/**
 * @param {Tree} source
 * @param {number} node
 */
function endsStack(source, node) {
  return source.self[node] > 0 || source.selfBefore[node] > 0;
}

export class Reshaper {
  /**
   * @param {Names} names
   * @param {boolean} heaviestFirst the order of children in what it makes
   */
  constructor(names, heaviestFirst) {
    this.names = names;
    this.heaviestFirst = heaviestFirst;
  }

  /**
   * @param {Tree} source
   * @param {TreeBuilder} builder
   * @param {Int32Array} ends nodes of the builder, or -1 to drop a stack
   * @returns {Reshaped}
   */
  finish(source, builder, ends) {
    ends.forEach((end, node) => {
      if (end >= 0) builder.add(end, source.self[node], source.selfBefore[node]);
    });
    const { tree, places } = builder.finish(this.names, this.heaviestFirst);
    return { tree, ends: ends.map((end) => (end < 0 ? end : places[end])) };
  }

  /** @param {Tree} source */
  reordered(source) {
    const builder = new TreeBuilder();
    const ends = new Int32Array(source.count);
    for (let node = 1; node < source.count; node++) {
      ends[node] = builder.child(ends[source.parent[node]], source.name[node]);
    }
    const result = this.finish(source, builder, ends);
    result.tree.threads = source.threads;
    return result;
  }

  /**
   * Only the user's frames, each with the weight of what libraries did for it.
   * @param {Tree} source
   * @param {number} otherName for the stacks that have none
   */
  ownOnly(source, otherName) {
    const builder = new TreeBuilder();
    const ends = new Int32Array(source.count);
    for (let node = 1; node < source.count; node++) {
      const name = source.name[node];
      const isBlocked = this.names.list[name].origin === Origin.BLOCKED;
      const caller = ends[source.parent[node]];
      const kept = source.isOwn(node, this.names) || (isBlocked && caller);
      ends[node] = kept ? builder.child(caller, name) : caller;
    }
    for (let node = 0; node < source.count; node++) {
      if (!ends[node] && endsStack(source, node)) ends[node] = builder.child(0, otherName);
    }
    return this.finish(source, builder, ends);
  }

  /**
   * Without the library frames that only lead to the user's code, as a thread pool's do. What the
   * user's code calls in the end stays.
   * @param {Tree} source
   */
  withoutPlumbing(source) {
    /** @param {number} node */
    const isOwn = (node) => source.isOwn(node, this.names);
    const isNeeded = new Uint8Array(source.count);
    for (let node = source.count - 1; node > 0; node--) {
      if (isOwn(node) || !(isNeeded[node] || endsStack(source, node))) continue;
      isNeeded[node] = isNeeded[source.parent[node]] = 1;
    }
    const builder = new TreeBuilder();
    const lastOwn = new Int32Array(source.count);
    const ends = new Int32Array(source.count).fill(-1, 1);
    for (let node = 1; node < source.count; node++) {
      const parent = source.parent[node];
      lastOwn[node] = lastOwn[parent];
      if (isOwn(node))
        ends[node] = lastOwn[node] = builder.child(lastOwn[parent], source.name[node]);
      else if (isNeeded[node]) ends[node] = builder.child(ends[parent], source.name[node]);
    }
    return this.finish(source, builder, ends);
  }

  /** @param {Tree} source */
  bottomUp(source) {
    const builder = new TreeBuilder();
    const ends = new Int32Array(source.count).fill(-1);
    for (let leaf = 0; leaf < source.count; leaf++) {
      if (endsStack(source, leaf)) ends[leaf] = addBackwards(builder, source, leaf);
    }
    return this.finish(source, builder, ends);
  }

  /**
   * What a function calls and what calls it, merged over its outermost calls.
   * @param {Tree} source
   * @param {Uint8Array} isFrame by name: whether it is the function
   */
  around(source, isFrame) {
    const callees = new TreeBuilder();
    const callers = new TreeBuilder();
    const ends = new Int32Array(source.count).fill(-1);
    for (let node = 1; node < source.count; node++) {
      const parent = source.parent[node];
      const isCall = isFrame[source.name[node]] && !source.isThread(node);
      if (isCall && ends[parent] < 0) {
        const end = addBackwards(callers, source, parent);
        callers.add(end, source.total[node], source.totalBefore[node]);
      }
      // Its closures, and its calls of itself, are part of it.
      if (isCall && ends[parent] <= 0) ends[node] = 0;
      else if (ends[parent] >= 0) ends[node] = callees.child(ends[parent], source.name[node]);
    }
    return {
      callees: this.finish(source, callees, ends).tree,
      callers: callers.finish(this.names, this.heaviestFirst).tree,
    };
  }
}

/**
 * Adds a stack from its leaf to its root, and gives the last node.
 * @param {TreeBuilder} builder
 * @param {Tree} source
 * @param {number} leaf
 */
function addBackwards(builder, source, leaf) {
  let end = 0;
  for (let node = leaf; node; node = source.parent[node]) {
    end = builder.child(end, source.name[node]);
  }
  return end;
}
