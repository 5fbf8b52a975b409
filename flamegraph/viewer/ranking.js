// Functions with their self and total weights, as collapse/analysis/ranking.c counts them.

import { NO_FUNCTION, Origin } from './names.js';

/**
 * With 'own', libraries count with the user's function that called them. With 'named', code that
 * has no name counts with the named function of its module that it runs under.
 * @typedef {'all' | 'own' | 'named'} Scope
 */

/**
 * @param {import('./names.js').Names} names
 * @param {number} id
 * @param {number} caller
 */
function isUnnamedPartOf(names, id, caller) {
  if (names.isWholeModule(caller)) return false;
  const { module } = names.list[id];
  return module ? module === names.list[caller].module : names.text(id).includes('.so');
}

/** Which function each stack counts for. It has no weights, so that every selection can share it. */
export class Ranking {
  /**
   * @param {import('./profile.js').Profile} profile
   * @param {Scope} scope
   */
  constructor({ tree, names }, scope) {
    this.tree = tree;
    this.functionCount = names.list.length;
    const ofName = new Int32Array(names.list.length);
    const mayJoin = new Uint8Array(names.list.length);
    names.origins.forEach((origin, id) => {
      const counts =
        scope === 'own'
          ? origin === Origin.OWN && !names.isWholeModule(id)
          : origin !== Origin.THREAD && origin !== Origin.BLOCKED;
      ofName[id] = counts ? names.functions[id] : NO_FUNCTION;
      mayJoin[id] = Number(scope === 'named' && names.isWholeModule(id));
    });
    const { count, name, parent, threads } = tree;
    const owners = new Int32Array(count).fill(NO_FUNCTION);
    for (let node = 1; node < count; node++) {
      const owner = threads && !parent[node] ? NO_FUNCTION : ofName[name[node]];
      const above = owners[parent[node]];
      const joins = mayJoin[name[node]] && above >= 0 && isUnnamedPartOf(names, name[node], above);
      owners[node] = owner < 0 || joins ? above : owner;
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
