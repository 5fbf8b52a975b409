// Decodes what collapse/export/embedded_write.c stores.

import { Names, Origin, utf8 } from './names.js';
import { Samples, Threads, usualInterval } from './samples.js';
import { NO_NAME, Tree } from './tree.js';

const Flag = { DIFFERENTIAL: 1, ROOTED_AT_THREADS: 2, FRACTIONS: 4 };

/** `enum weight_unit` in core/profile/weight.h. */
export const Unit = { SAMPLES: 0, NANOSECONDS: 1, BYTES: 2, EVENTS: 3 };

/**
 * @typedef {object} Sites Each says that a node was at a line, and at which site its callers were.
 *   Site 0 is none.
 * @property {Int32Array} node
 * @property {Int32Array} caller
 * @property {Int32Array} line
 * @property {string[]} file
 */

/**
 * @typedef {object} Profile A stack is known by the node at which it ends.
 * @property {boolean} differential
 * @property {number} unit
 * @property {string} event
 * @property {number} sampleCount 0 if unknown
 * @property {string[]} notes
 * @property {Names} names
 * @property {Tree} tree
 * @property {Float64Array} weights by stack
 * @property {number} total of those
 * @property {Float64Array | null} weightsBefore the earlier ones of a differential profile
 * @property {Threads} threads
 * @property {Samples} moments of a flame chart, by thread and then by time
 * @property {Samples} cells by stack and site
 * @property {Samples} runs the cells of a comparison; `thread` is twice the run, plus 1 if later
 * @property {Samples | null} clock the finer of the two, if it has times
 * @property {number} startOfDay the time of day at time 0, as Date has it; or 0
 * @property {Sites} sites
 */

/** @param {string} base64 */
function bytesOf(base64) {
  const quick = /** @type {{fromBase64?(text: string): Uint8Array}} */ (Uint8Array).fromBase64;
  if (quick) return quick(base64);
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

class Decoder {
  /** @param {Uint8Array} data */
  constructor(data) {
    this.data = data;
    this.at = 0;
    this.flags = 0;
    this.names = new Names();
    this.threads = new Threads();
    this.paths = [''];
  }

  number() {
    const { data } = this;
    if (data[this.at] < 128) return data[this.at++];
    let value = 0;
    for (let scale = 1; this.at < data.length; scale *= 128) {
      const byte = data[this.at++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new Error('the stored profile is cut short');
  }

  signed() {
    const value = this.number();
    return value % 2 ? -(value + 1) / 2 : value / 2;
  }

  bytes() {
    const length = this.number();
    this.at += length;
    return this.data.subarray(this.at - length, this.at);
  }

  text() {
    return utf8.decode(this.bytes());
  }

  weight() {
    const whole = this.number();
    return this.flags & Flag.FRACTIONS ? whole + this.number() / 1e18 : whole;
  }

  path() {
    const id = this.number();
    if (id === this.paths.length) this.paths.push(this.text());
    return this.paths[id];
  }

  name() {
    const bytes = this.bytes();
    this.names.origins.push(this.number());
    const module = this.path();
    const file = this.path();
    const line = this.number();
    this.names.list.push({ bytes, module, file, line, color: 0, owner: '', text: undefined });
  }

  stacks() {
    const count = this.number();
    const name = new Int32Array(count).fill(NO_NAME);
    const parent = new Int32Array(count);
    const weights = new Float64Array(count);
    const weightsBefore = this.flags & Flag.DIFFERENTIAL ? new Float64Array(count) : null;
    let total = 0;
    for (let node = 0; node < count; node++) {
      const step = node ? this.number() : 1;
      if (node) {
        let caller = node - 1;
        for (let climb = step >> 1; climb; climb--) caller = parent[caller];
        parent[node] = caller;
        name[node] = this.number();
        if (name[node] === this.names.list.length) this.name();
      }
      if (step & 1) {
        weights[node] = this.weight();
        total += weights[node];
        if (weightsBefore) weightsBefore[node] = this.weight();
      }
    }
    const tree = new Tree(name, parent, Boolean(this.flags & Flag.ROOTED_AT_THREADS));
    return { tree, weights, total, weightsBefore };
  }

  /** @param {number} unit */
  timeline(unit) {
    const count = this.number();
    const moments = new Samples(count);
    const start = count && this.number();
    for (let i = 0; i < count; i++) {
      const thread = this.threads.place(this.number());
      moments.add(this.number(), thread, this.number(), this.weight());
    }
    if (moments.time.some((time) => time > 0)) {
      const interval = usualInterval(moments);
      moments.time.forEach((time, i) => {
        const length = unit === Unit.NANOSECONDS ? moments.weight[i] : interval;
        moments.span = Math.max(moments.span, time + length);
      });
    }
    return { moments, start };
  }

  /** The thread and its name, for each set of labels. */
  labels() {
    return Array.from({ length: this.number() }, () => {
      const [, id, , run, earlier] = Array.from({ length: 5 }, () => this.number());
      const [name, process] = [this.path(), this.path(), this.path()];
      if (this.flags & Flag.DIFFERENTIAL) return { thread: 2 * run - 1 - earlier, name };
      return { thread: this.threads.place(id, name || process), name: name || process };
    });
  }

  /**
   * @param {Tree} tree
   * @returns {Sites}
   */
  sites(tree, count = this.number()) {
    const [node, caller, line] = [0, 1, 2].map(() => new Int32Array(count + 1));
    const file = [''];
    for (let site = 1; site <= count; site++) {
      const step = this.number();
      const back = this.number();
      node[site] = node[site - 1] + (step >> 1);
      caller[site] = back && site - back;
      const name = this.names.list[tree.name[node[site]]];
      file.push(step & 1 ? this.path() : name.file);
      line[site] = name.line + this.signed();
    }
    return { node, caller, line, file };
  }

  /**
   * @param {Tree} tree
   * @param {number} [chartStart] on the input's clock; times then count from there
   */
  breakdown(tree, chartStart) {
    const [step, span, startOfDay, start, quantum] = Array.from({ length: 6 }, () => this.number());
    const shift = step && chartStart !== undefined ? start - chartStart : 0;
    const labels = this.labels();
    const sites = this.sites(tree);
    const hasSites = sites.node.length > 1;
    const stackCount = this.number();
    const cells = new Samples(stackCount && (this.data.length - this.at) >> 1);
    const named = new Float64Array(this.threads.list.length).fill(-1);
    for (let i = 0, stack = 0, site = 0; i < stackCount; i++) {
      stack += this.number();
      if (hasSites) site += this.signed();
      const { thread, name } = labels[this.number()];
      let bucket = 0;
      for (let left = this.number(); left; left--) {
        bucket += this.number();
        const samples = this.number();
        const weight = samples % 2 ? this.weight() : (samples / 2) * quantum;
        cells.add(shift + (bucket + 0.5) * step, thread, stack, weight, site);
      }
      if (bucket > named[thread]) {
        named[thread] = bucket;
        this.threads.list[thread].name = name;
      }
    }
    cells.step = step;
    cells.span = step && cells.count && (Math.floor(span / step) + 1) * step;
    return { cells, sites, startOfDay: startOfDay && startOfDay / 1e3 - shift / 1e6 };
  }

  /** @returns {Profile} */
  profile() {
    const version = this.number();
    this.flags = this.number();
    const differential = Boolean(this.flags & Flag.DIFFERENTIAL);
    const unit = this.number();
    const event = this.text();
    // The settings say the command and the duration in words.
    this.text();
    this.number();
    const sampleCount = this.number();
    const notes = Array.from({ length: this.number() }, () => this.text());
    const stacks = this.stacks();
    const { moments, start } = this.timeline(unit);
    const breakdown =
      version < 2
        ? { cells: new Samples(0), sites: this.sites(stacks.tree, 0), startOfDay: 0 }
        : this.breakdown(stacks.tree, moments.span ? start : undefined);
    const runs = differential ? breakdown.cells : new Samples(0);
    if (differential) breakdown.cells = new Samples(0);
    const clock = [moments, breakdown.cells].find((it) => it.span > it.step) ?? null;
    const { names, threads } = this;
    const description = { differential, unit, event, sampleCount, notes };
    return { ...description, names, threads, ...stacks, moments, ...breakdown, runs, clock };
  }
}

/**
 * @param {string} base64
 * @param {import('./settings.js').Settings} settings
 */
export function readProfile(base64, settings) {
  const profile = new Decoder(bytesOf(base64)).profile();
  const { list, functions } = profile.names;
  const colors = bytesOf(settings.nameColors);
  list.forEach((name, id) => {
    const owner = settings.functions[id];
    functions.push(typeof owner === 'number' ? owner : id);
    if (typeof owner === 'string') name.owner = owner;
    name.color = (colors[3 * id] << 16) | (colors[3 * id + 1] << 8) | colors[3 * id + 2];
  });
  return profile;
}

/**
 * Whether the stack was waiting, not running.
 * @param {Profile} profile
 * @param {number} stack
 */
export function isWaiting({ tree, names }, stack) {
  return stack > 0 && names.origins[tree.name[stack]] === Origin.BLOCKED;
}
