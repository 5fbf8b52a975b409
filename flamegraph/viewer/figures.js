// The one source of every figure on the page: the weight of each stack in the selection. The graph,
// the heading, the table, the search and the source panel only add these up in different ways.

import { Noise } from './noise.js';
import { isWaiting } from './profile.js';
import { Ranking } from './ranking.js';

/** As in flamegraph/picture/heading.c. */
const MOST_LEADERS = 5;
const LEAST_LEADING_SHARE = 0.0005;

/** @typedef {import('./profile.js').Profile} Profile */
/** @typedef {import('./ranking.js').Scope} Scope */

/**
 * @typedef {object} Rank A function's weights. In a comparison they are changes, or 0 where
 *   those are within the noise.
 * @property {number} owner
 * @property {number} self
 * @property {number} total recursion counts once
 * @property {number} waiting of `self`
 * @property {number} idle of `self`, in threads that did nothing but wait in one place
 * @property {Record<string, import('./noise.js').Change>} [changes] of `self` and `total`
 */

/** @param {Float64Array} weights */
export function sumOf(weights) {
  let sum = 0;
  for (let i = 0; i < weights.length; i++) sum += weights[i];
  return sum;
}

/** @type {WeakMap<Profile, Partial<Record<Scope, Ranking>>>} */
const rankings = new WeakMap();

/**
 * @param {Profile} profile
 * @param {Scope} scope
 */
export function rankingOf(profile, scope) {
  const known = rankings.get(profile) ?? {};
  rankings.set(profile, known);
  return (known[scope] ??= new Ranking(profile, scope));
}

export class Figures {
  /**
   * @param {Profile} profile
   * @param {import('./settings.js').Settings} settings
   * @param {import('./selection.js').Selection} selection
   * @param {boolean} compare whether to compare the selection with the rest
   */
  constructor(profile, settings, selection, compare) {
    this.profile = profile;
    this.selection = selection;
    const { clock, tree } = profile;
    const parts = clock && selection.isPartial ? selection.split(clock, tree.count) : null;
    /** By stack, like the other arrays. */
    this.weights = parts?.inside ?? profile.weights;
    this.total = parts ? sumOf(parts.inside) : profile.total;
    /** What shares are of. */
    this.whole = parts ? this.total : Math.max(this.total, settings.total);
    this.againstRest = Boolean(parts && compare);
    /** What the weights are compared with, or null. */
    this.before = parts && compare ? this.scaled(parts.rest) : profile.weightsBefore;
    /** Null unless two profiles are compared. */
    this.noise = settings.comparison ? new Noise(profile, settings.comparison) : null;
    this.totalBefore = this.before ? sumOf(this.before) : 0;
    /** What the changes of functions are shares of. */
    this.wholeOfChange = (this.againstRest ? this.total : this.totalBefore) || this.whole;
    /** Null unless running and waiting were both measured. */
    this.waiting = settings.tellsWaiting
      ? this.weights.map((weight, stack) => (isWaiting(profile, stack) ? weight : 0))
      : null;
    this.idle = this.waiting && settings.idleThreads.length ? this.idleIn(settings) : null;
    /** @type {Partial<Record<Scope, Rank[]>>} */
    this.ranked = {};
  }

  /**
   * The rest of the recording, for a stretch as long as the range; or else the other threads, with
   * the same total. Steady work then compares as unchanged, however tall a spike is.
   * @param {Float64Array} rest
   */
  scaled(rest) {
    const { hasRange, from, to, span } = this.selection;
    const factor = hasRange ? (to - from) / (span - (to - from)) : this.total / (sumOf(rest) || 1);
    return rest.map((weight) => weight * factor);
  }

  /** @param {import('./settings.js').Settings} settings */
  idleIn({ idleThreads }) {
    const { clock, cells, threads, tree } = this.profile;
    const ids = new Set(idleThreads);
    const counts = this.selection.counts.map((it, i) => it & Number(ids.has(threads.list[i].id)));
    // Whoever picks only idle threads wants to hear of them.
    if (counts.every((it, i) => it === this.selection.counts[i])) return null;
    return this.selection.split(clock ?? cells, tree.count, counts).inside;
  }

  /**
   * @param {Uint8Array} stacks 1 for those that count
   * @param {Float64Array} weights
   */
  weightOf(stacks, weights = this.weights) {
    let sum = 0;
    for (let stack = 0; stack < stacks.length; stack++) if (stacks[stack]) sum += weights[stack];
    return sum;
  }

  /**
   * Every function that has weight, in no order.
   * @param {Scope} scope
   */
  ranks(scope) {
    return (this.ranked[scope] ??= this.rank(scope, true));
  }

  /**
   * @param {Scope} scope
   * @param {boolean} withTotals which take longer; without, `total` repeats `self`
   */
  rank(scope, withTotals) {
    const ranking = rankingOf(this.profile, scope);
    if (this.noise) return rankChanges(this.noise, ranking, withTotals);
    const { weights, before } = this;
    const [self, selfBefore, waiting, idle] = [weights, before, this.waiting, this.idle].map(
      (it) => it && ranking.self(it),
    );
    const total = withTotals ? ranking.total(weights) : (self ?? weights);
    const totalBefore = before && withTotals ? ranking.total(before) : selfBefore;
    /** @type {Rank[]} */
    const ranks = [];
    for (let owner = 0; owner < total.length; owner++) {
      if (!total[owner] && !totalBefore?.[owner]) continue;
      ranks.push({
        owner,
        self: (self?.[owner] ?? 0) - (selfBefore?.[owner] ?? 0),
        total: total[owner] - (totalBefore?.[owner] ?? 0),
        waiting: waiting?.[owner] ?? 0,
        idle: before ? 0 : (idle?.[owner] ?? 0),
      });
    }
    return ranks;
  }

  /**
   * The functions that the heading names: the user's, if any has weight.
   * @param {boolean} ownOnly
   * @returns {{ranks: Rank[], ownOnly: boolean}}
   */
  leaders(ownOnly) {
    const { names } = this.profile;
    const least = this.wholeOfChange * LEAST_LEADING_SHARE;
    const ranks = this.rank(ownOnly ? 'own' : this.waiting || this.noise ? 'all' : 'named', false)
      .filter((rank) => prominence(rank) > least)
      .sort(
        (a, b) =>
          prominence(b) - prominence(a) ||
          (names.functionName(a.owner) < names.functionName(b.owner) ? -1 : 1),
      )
      .slice(0, MOST_LEADERS);
    return ranks.length || !ownOnly ? { ranks, ownOnly } : this.leaders(false);
  }
}

/**
 * @param {Noise} noise
 * @param {Ranking} ranking
 * @param {boolean} withTotals
 */
function rankChanges(noise, ranking, withTotals) {
  const selfOf = noise.changes((it) => ranking.self(it));
  const totalOf = withTotals ? noise.changes((it) => ranking.total(it)) : selfOf;
  /** @type {Rank[]} */
  const ranks = [];
  for (let owner = 0; owner < ranking.functionCount; owner++) {
    const changes = { self: selfOf(owner), total: totalOf(owner) };
    if (!changes.total.before && !changes.total.after) continue;
    const [self, total] = [changes.self, changes.total].map((it) =>
      it.standsOut ? it.after - it.expected : 0,
    );
    ranks.push({ owner, self, total, waiting: 0, idle: 0, changes });
  }
  return ranks;
}

/**
 * What functions are ranked by.
 * @param {Rank} rank
 */
export function prominence({ self, idle }) {
  return Math.abs(self - idle);
}
