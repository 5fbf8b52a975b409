// Functions with their self and total weights, as collapse/analysis/ranking.c counts them.

import { Origin } from './names.js';

/**
 * @typedef {object} Rank
 * @property {string} owner the function's name
 * @property {number[]} frames the names that count with it
 * @property {number} self
 * @property {number} total recursion counts once
 * @property {number} selfBefore
 * @property {number} totalBefore
 * @property {number} countedUpTo the node that follows its last outermost call
 */

/**
 * @param {import('./tree.js').Tree} tree
 * @param {import('./names.js').Names} names
 */
export function rankFunctions(tree, names) {
  /** @type {Map<string, Rank>} */
  const ranks = new Map();
  const rankOfName = names.list.map(({ origin }, id) => {
    if (origin === Origin.THREAD || origin === Origin.BLOCKED) return undefined;
    const owner = names.functionOf(id);
    const blank = { self: 0, total: 0, selfBefore: 0, totalBefore: 0, countedUpTo: 0 };
    const rank = ranks.get(owner) ?? { owner, frames: [], ...blank };
    rank.frames.push(id);
    ranks.set(owner, rank);
    return rank;
  });

  /** @type {(Rank | undefined)[]} by depth: whose time it is */
  const owners = [];
  for (let node = 1; node < tree.count; node++) {
    const rank = tree.isThread(node) ? undefined : rankOfName[tree.name[node]];
    const owner = rank ?? owners[tree.depth[node] - 1];
    owners[tree.depth[node]] = owner;
    if (owner) {
      owner.self += tree.self[node];
      owner.selfBefore += tree.selfBefore[node];
    }
    if (rank && node >= rank.countedUpTo) {
      rank.total += tree.total[node];
      rank.totalBefore += tree.totalBefore[node];
      rank.countedUpTo = tree.after[node];
    }
  }
  return [...ranks.values()].filter((rank) => rank.total || rank.totalBefore);
}
