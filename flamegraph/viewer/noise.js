// Tells a change from noise, as collapse/compare/noise.c and changes.c do.

const FALSE_ALARMS = 0.05;
/** Functions are ranked in two lists, which share the false alarms. */
const LISTS = 2;

/**
 * @typedef {object} Side As in core/profile/comparison.h.
 * @property {number} runs
 * @property {number} quantum
 * @property {number[]} paces empty for all ones
 */

/**
 * @typedef {object} Comparison
 * @property {Side[]} sides the earlier and the later
 * @property {number} drift
 * @property {boolean} normalized
 * @property {boolean} earlierWidths how the graph opens
 * @property {string[]} calm the caption if no function stands out
 */

/**
 * @typedef {object} Change As in collapse/compare/noise.h.
 * @property {number} before
 * @property {number} after
 * @property {number} expected of `after`, had only the machine changed
 * @property {number} relative
 * @property {number} margin
 * @property {boolean} standsOut
 */

/**
 * The value that Student's t exceeds in size with this chance.
 * @param {number} chance
 * @param {number} freedom
 */
function studentBound(chance, freedom) {
  const t = Math.sqrt(-2 * Math.log(chance / 2));
  const z =
    t -
    (2.515517 + t * (0.802853 + t * 0.010328)) /
      (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  if (freedom === Infinity) return z;
  const widened = (z * (8 * freedom + 3)) / (8 * freedom + 1);
  return Math.sqrt(freedom * Math.expm1(widened ** 2 / freedom));
}

export class Noise {
  /**
   * @param {import('./profile.js').Profile} profile
   * @param {Comparison} comparison
   */
  constructor({ weights, weightsBefore, runs }, comparison) {
    this.comparison = comparison;
    this.runs = runs;
    this.weights = [weightsBefore ?? weights, weights];
    this.wholes = this.weights.map((side) => side.reduce((sum, it) => sum + it, 0));
    const { sides } = comparison;
    this.isKnown = sides.some((it) => it.runs > 1) || sides.every((it) => it.quantum > 0);
  }

  /**
   * For each item, the sum of squares by which a side's runs differ from what is expected.
   * @param {(byStack: Float64Array) => Float64Array} gather
   * @param {number} side
   * @param {Float64Array} means
   */
  scatter(gather, side, means) {
    const { runs: runCount, paces } = this.comparison.sides[side];
    const { count, thread, stack, weight } = this.runs;
    const sums = new Float64Array(means.length);
    for (let run = 0; runCount > 1 && run < runCount; run++) {
      const byStack = new Float64Array(this.weights[side].length);
      for (let i = 0; i < count; i++) {
        if (thread[i] === 2 * run + side) byStack[stack[i]] += weight[i] * runCount;
      }
      const items = gather(byStack);
      const pace = paces[run] ?? 1;
      for (let i = 0; i < sums.length; i++) sums[i] += (items[i] - means[i] * pace) ** 2;
    }
    return sums;
  }

  /**
   * Gives the change of an item, such as a frame or a function, from its number.
   * @param {(byStack: Float64Array) => Float64Array} gather the weights of the items
   * @returns {(item: number) => Change}
   */
  changes(gather) {
    const means = this.weights.map(gather);
    const scatters = means.map((it, side) => this.scatter(gather, side, it));
    /** @type {Map<number, Change>} */
    const known = new Map();
    return (item) => {
      const [mean, scatter] = [means, scatters].map((sides) => sides.map((it) => it[item]));
      const change = known.get(item) ?? this.judge(mean, scatter);
      known.set(item, change);
      return change;
    };
  }

  /**
   * The same for the nodes of a tree. What a frame calls has come or gone with it.
   * @param {import('./tree.js').Tree} tree
   * @param {(byStack: Float64Array) => Float64Array} gather
   * @returns {(node: number) => Change}
   */
  ofFrames({ parent }, gather) {
    const changeOf = this.changes(gather);
    return (node) => {
      const change = changeOf(node);
      for (let at = node; at && !change.standsOut; at = parent[at]) {
        const { before, after, standsOut } = changeOf(parent[at]);
        if (before && after) break;
        change.standsOut = standsOut;
      }
      return change;
    };
  }

  /**
   * Of a side's mean.
   * @param {number} side
   * @param {number} mean
   * @param {number[]} scatters
   */
  variance(side, mean, scatters) {
    const { sides, normalized } = this.comparison;
    const { quantum, runs } = sides[side];
    if (runs > 1) {
      const least = quantum * Math.min(quantum, Math.max(mean, quantum / 4));
      return { value: Math.max(scatters[side] / (runs - 1), least) / runs, freedom: runs - 1 };
    }
    let sampling = quantum * Math.max(mean, quantum);
    if (normalized && this.wholes[side] > 0) {
      sampling = Math.max(sampling * (1 - mean / this.wholes[side]), quantum ** 2);
    }
    const freedom = sides[1 - side].runs - 1;
    if (!freedom) return { value: sampling, freedom: Infinity };
    return { value: Math.max(sampling, scatters[1 - side] / freedom), freedom };
  }

  /**
   * @param {number[]} means
   * @param {number[]} scatters
   * @returns {Change}
   */
  judge(means, scatters) {
    const { drift, sides } = this.comparison;
    const [before, after] = means;
    const expected = before * drift;
    const relative = after === expected ? 0 : after / expected - 1;
    const change = { before, after, expected, relative, margin: NaN, standsOut: relative !== 0 };
    if (!this.isKnown || !(before + after)) return change;
    const [earlier, later] = means.map((mean, side) => this.variance(side, mean, scatters));
    /** @type {(factor: number, chance: number) => number} of after - factor * before */
    const marginOf = (factor, chance) => {
      const part = factor ** 2 * earlier.value;
      const sum = part + later.value;
      const freedom = sides.every((it) => it.runs > 1)
        ? sum ** 2 / (part ** 2 / earlier.freedom + later.value ** 2 / later.freedom)
        : later.freedom;
      return sum && studentBound(chance, freedom) * Math.sqrt(sum);
    };
    const share = (before + after) / (this.wholes[0] + this.wholes[1]);
    change.standsOut = Math.abs(after - expected) > marginOf(drift, (FALSE_ALARMS * share) / LISTS);
    if (before) change.margin = marginOf(after / before, FALSE_ALARMS) / expected;
    return change;
  }
}

/** @param {number} part */
function percentOf(part) {
  const percent = 100 * Math.abs(part);
  const one = percent < 9.95 || (percent > 99 && percent < 100) ? 10 : 1;
  return `${(Math.round(percent * one) / one).toFixed(one > 1 ? 1 : 0)}%`;
}

/** @param {Change} change */
export function changeFigure({ before, after, relative }) {
  if (!before || !after) return after ? 'new' : before ? 'gone' : '';
  if (relative >= 9) return `${Math.round(relative + 1)}x`;
  return (relative <= -0.0005 ? '-' : '+') + percentOf(relative);
}

/** @param {Change} change */
export function changeMargin({ after, relative, margin }) {
  if (Number.isNaN(margin) || !after) return '';
  return `\u00b1${relative >= 9 ? `${Math.ceil(margin)}x` : percentOf(margin)}`;
}
