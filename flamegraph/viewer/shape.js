// The trees that the switches make of the profile's. None has weights of its own: each says where
// every stack of the profile goes, so that all figures come from the same weights of stacks.

import { Origin } from './names.js';
import { TreeBuilder } from './tree.js';

/** @typedef {import('./tree.js').Tree} Tree */
/** @typedef {import('./names.js').Names} Names */

export class Shape {
  /**
   * @param {Tree} tree
   * @param {Int32Array} ends by stack, which is a node of the profile: its last node here, or -1
   */
  constructor(tree, ends) {
    this.tree = tree;
    this.ends = ends;
    /** Whether it is the profile's own tree, in which every stack ends at its own node. */
    this.isWhole = false;
  }

  /** @param {import('./profile.js').Profile} profile */
  static of({ tree, weights, weightsBefore }) {
    const ends = new Int32Array(tree.count);
    for (let stack = 0; stack < tree.count; stack++) {
      ends[stack] = weights[stack] > 0 || (weightsBefore && weightsBefore[stack] > 0) ? stack : -1;
    }
    return Object.assign(new Shape(tree, ends), { isWhole: true });
  }

  /**
   * The self weight of each node.
   * @param {Float64Array} byStack
   */
  gather(byStack) {
    if (this.isWhole) return byStack;
    const { ends } = this;
    const self = new Float64Array(this.tree.count);
    for (let stack = 0; stack < ends.length; stack++) {
      if (ends[stack] >= 0) self[ends[stack]] += byStack[stack];
    }
    return self;
  }

  /**
   * For each stack, 1 if it passes through the node.
   * @param {number} node
   */
  stacksThrough(node) {
    const { ends } = this;
    const after = this.tree.after[node];
    const passes = new Uint8Array(ends.length);
    for (let stack = 0; stack < ends.length; stack++) {
      if (ends[stack] >= node && ends[stack] < after) passes[stack] = 1;
    }
    return passes;
  }

  /** For each node, 1 if a stack ends there. */
  lastFrames() {
    const isLast = new Uint8Array(this.tree.count);
    for (const end of this.ends) if (end >= 0) isLast[end] = 1;
    return isLast;
  }

  /**
   * @param {TreeBuilder} builder
   * @param {Int32Array} moved for each node here, one of the builder's, or -1 to drop its stacks
   * @param {Names} names
   */
  movedTo(builder, moved, names) {
    const { tree, places } = builder.finish(names);
    tree.name[0] = this.tree.name[0];
    const ends = this.ends.map((end) => (end < 0 || moved[end] < 0 ? -1 : places[moved[end]]));
    return new Shape(tree, ends);
  }

  /**
   * Only the user's frames, each with the weight of what libraries did for it.
   * @param {Names} names
   * @param {number} [otherName] for the stacks that have none, which otherwise end at the root
   */
  ownOnly(names, otherName) {
    const { tree } = this;
    const builder = new TreeBuilder();
    const moved = new Int32Array(tree.count);
    for (let node = 1; node < tree.count; node++) {
      const name = tree.name[node];
      const caller = moved[tree.parent[node]];
      const waits = names.origins[name] === Origin.BLOCKED && (caller || otherName === undefined);
      moved[node] = waits || tree.isOwn(node, names) ? builder.child(caller, name) : caller;
    }
    if (otherName !== undefined) {
      this.lastFrames().forEach((isLast, node) => {
        if (isLast && !moved[node]) moved[node] = builder.child(0, otherName);
      });
    }
    return this.movedTo(builder, moved, names);
  }

  /**
   * Without the library frames that only lead to the user's code, as a thread pool's do. What the
   * user's code calls in the end stays.
   * @param {Names} names
   */
  withoutPlumbing(names) {
    const { tree } = this;
    const isNeeded = this.lastFrames();
    for (let node = tree.count - 1; node > 0; node--) {
      if (isNeeded[node] && !tree.isOwn(node, names)) isNeeded[tree.parent[node]] = 1;
    }
    const builder = new TreeBuilder();
    const lastOwn = new Int32Array(tree.count);
    const moved = new Int32Array(tree.count).fill(-1, 1);
    for (let node = 1; node < tree.count; node++) {
      const parent = tree.parent[node];
      lastOwn[node] = lastOwn[parent];
      if (tree.isOwn(node, names)) {
        moved[node] = lastOwn[node] = builder.child(lastOwn[parent], tree.name[node]);
      } else if (isNeeded[node]) {
        moved[node] = builder.child(moved[parent], tree.name[node]);
      }
    }
    return this.movedTo(builder, moved, names);
  }

  /**
   * The same for a tree of callers: beyond the first of the user's frames, only those stay.
   * @param {Names} names
   */
  withoutCallingPlumbing(names) {
    const { tree } = this;
    const builder = new TreeBuilder();
    const moved = new Int32Array(tree.count);
    const hasOwn = new Uint8Array(tree.count);
    hasOwn[0] = Number(tree.isOwn(0, names));
    for (let node = 1; node < tree.count; node++) {
      const parent = tree.parent[node];
      const isOwn = tree.isOwn(node, names);
      hasOwn[node] = hasOwn[parent] | Number(isOwn);
      const isKept = isOwn || !hasOwn[parent];
      moved[node] = isKept ? builder.child(moved[parent], tree.name[node]) : moved[parent];
    }
    return this.movedTo(builder, moved, names);
  }

  /** @param {Names} names */
  bottomUp(names) {
    const builder = new TreeBuilder();
    const moved = Int32Array.from(this.lastFrames(), (isLast, node) =>
      isLast ? addBackwards(builder, this.tree, node) : -1,
    );
    return this.movedTo(builder, moved, names);
  }

  /**
   * What a function calls and what calls it. Each stack is cut once, at its innermost call of the
   * function, so the root's total and self weights are the function's, however it recurses.
   * @param {Names} names
   * @param {number} owner
   */
  around(names, owner) {
    const { tree } = this;
    const [callees, callers] = [new TreeBuilder(), new TreeBuilder()];
    const inCallees = new Int32Array(tree.count).fill(-1);
    /** For each node, the caller of the innermost call. */
    const caller = new Int32Array(tree.count);
    for (let node = 1; node < tree.count; node++) {
      const parent = tree.parent[node];
      const isCall = names.functions[tree.name[node]] === owner && !tree.isThread(node);
      // Its closures, and its calls of itself, are part of it.
      caller[node] = isCall && inCallees[parent] ? parent : caller[parent];
      if (isCall) inCallees[node] = 0;
      else if (inCallees[parent] >= 0) {
        inCallees[node] = callees.child(inCallees[parent], tree.name[node]);
      }
    }
    const chains = new Int32Array(tree.count).fill(-1);
    const inCallers = Int32Array.from(this.lastFrames(), (isLast, node) => {
      if (!isLast || inCallees[node] < 0) return -1;
      if (chains[caller[node]] < 0)
        chains[caller[node]] = addBackwards(callers, tree, caller[node]);
      return chains[caller[node]];
    });
    const sides = [
      this.movedTo(callees, inCallees, names),
      this.movedTo(callers, inCallers, names),
    ];
    for (const side of sides) side.tree.name[0] = names.nameForFunction(owner);
    return sides;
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
