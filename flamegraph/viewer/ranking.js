// Functions with their self and total weights, as collapse/analysis/ranking.c counts them.

import { NO_FUNCTION, Origin } from './names.js';

/** Which function each stack counts for. It has no weights, so that every selection can share it. */
export class Ranking {
  /**
   * @param {import('./profile.js').Profile} profile
   * @param {boolean} ownOnly whether libraries count with the user's function that called them
   */
  constructor({ tree, names }, ownOnly) {
    this.tree = tree;
    this.functionCount = names.list.length;
    const ofName = new Int32Array(names.list.length);
    names.origins.forEach((origin, id) => {
      const counts = ownOnly
        ? origin === Origin.OWN
        : origin !== Origin.THREAD && origin !== Origin.BLOCKED;
      ofName[id] = counts ? names.functions[id] : NO_FUNCTION;
    });
    const { count, name, parent, threads } = tree;
    const owners = new Int32Array(count).fill(NO_FUNCTION);
    for (let node = 1; node < count; node++) {
      const owner = threads && !parent[node] ? NO_FUNCTION : ofName[name[node]];
      owners[node] = owner < 0 ? owners[parent[node]] : owner;
    }
    /** By stack: whose self weight it is. */
    this.owners = owners;
  }

  /**
   * By function.
   * @param {Float64Array} byStack
   */
  self(byStack) {
    const { owners } = this;
    const sums = new Float64Array(this.functionCount);
    for (let stack = 1; stack < owners.length; stack++) {
      if (owners[stack] >= 0) sums[owners[stack]] += byStack[stack];
    }
    return sums;
  }

  /**
   * By function. Recursion counts once.
   * @param {Float64Array} byStack
   */
  total(byStack) {
    const { owners, tree } = this;
    const totals = tree.sumUp(byStack);
    const sums = new Float64Array(this.functionCount);
    const countedUpTo = new Int32Array(this.functionCount);
    for (let node = 1; node < tree.count; node++) {
      const owner = owners[node];
      if (owner < 0 || node < countedUpTo[owner]) continue;
      sums[owner] += totals[node];
      countedUpTo[owner] = tree.after[node];
    }
    return sums;
  }
}
