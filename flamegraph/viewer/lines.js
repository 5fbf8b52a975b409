// A function's weight by source line, as `stackreport --annotate` counts it.

import { rankingOf } from './figures.js';
import { NO_FUNCTION } from './names.js';
import { isWaiting } from './profile.js';

/**
 * @typedef {object} Line
 * @property {string} file
 * @property {number} number 0 for the weight that has no line
 * @property {number} self
 * @property {number} total
 * @property {Map<number, number>} callees the weight of each function that it calls
 */

/**
 * Calls `visit` with the parts of each stack's weight that were at each site. A flame chart selects
 * single samples, and only buckets have sites: there, the buckets that the range touches give the
 * proportions.
 * @param {import('./figures.js').Figures} figures
 * @param {Int32Array} wanted by stack, not 0 if it is of interest
 * @param {(stack: number, site: number, weight: number) => void} visit
 */
function forEachSite({ profile, selection, weights }, wanted, visit) {
  const { count, time, thread, stack, site, weight, step } = profile.cells;
  const slack = profile.clock === profile.cells ? 0 : step;
  const [from, to] = [selection.from - slack, selection.to + slack];
  const chosen = [];
  const sums = new Float64Array(weights.length);
  for (let i = 0; i < count; i++) {
    if (!wanted[stack[i]] || !weights[stack[i]] || !selection.counts[thread[i]]) continue;
    if (selection.hasRange && (time[i] < from || time[i] >= to)) continue;
    chosen.push(i);
    sums[stack[i]] += weight[i];
  }
  for (const i of chosen) {
    if (weight[i]) visit(stack[i], site[i], weight[i] * (weights[stack[i]] / sums[stack[i]]));
  }
  weights.forEach((it, node) => it && wanted[node] && !sums[node] && visit(node, 0, it));
}

/**
 * Each stack counts at its innermost frame with one of the names. The hottest line comes first.
 * @param {import('./figures.js').Figures} figures
 * @param {Uint8Array} ofName
 * @param {boolean} ownOnly whether what libraries do for a line is its self weight
 */
export function linesOf(figures, ofName, ownOnly) {
  const { profile } = figures;
  const { tree, names, sites } = profile;
  const { owners } = rankingOf(profile, ownOnly ? 'own' : 'all');
  // For each node: the innermost such frame, and the frame that this called.
  const [call, callee] = [new Int32Array(tree.count), new Int32Array(tree.count)];
  for (let node = 1; node < tree.count; node++) {
    const parent = tree.parent[node];
    const isCall = ofName[tree.name[node]] && !tree.isThread(node);
    call[node] = isCall ? node : call[parent];
    if (!isCall) callee[node] = call[node] === parent ? node : callee[parent];
  }

  /** @type {Map<string, Line>} */
  const lines = new Map();
  forEachSite(figures, call, (stack, innermost, weight) => {
    let site = innermost;
    while (sites.node[site] > call[stack]) site = sites.caller[site];
    if (sites.node[site] !== call[stack]) site = 0;
    const [file, number] = [sites.file[site], sites.line[site]];
    const key = `${number} ${file}`;
    const line = lines.get(key) ?? { file, number, self: 0, total: 0, callees: new Map() };
    lines.set(key, line);
    line.total += weight;
    if (owners[stack] === names.functions[tree.name[call[stack]]]) line.self += weight;
    const called = callee[stack] ? names.functions[tree.name[callee[stack]]] : NO_FUNCTION;
    if (called !== NO_FUNCTION && !isWaiting(profile, callee[stack])) {
      line.callees.set(called, (line.callees.get(called) ?? 0) + weight);
    }
  });
  return [...lines.values()].sort(
    (a, b) => Number(!a.number) - Number(!b.number) || b.total - a.total || a.number - b.number,
  );
}
