// Weight by time and by thread.

/**
 * @typedef {object} Thread
 * @property {string} key as the address has it
 * @property {number} id 0 if unknown
 * @property {string} name the last that it had
 */

export class Threads {
  constructor() {
    /** @type {Thread[]} */
    this.list = [];
    /** @type {Map<string, number>} */
    this.byKey = new Map();
  }

  /**
   * Finds or adds a thread, and gives its place in the list.
   * @param {number} id
   * @param {string} name
   */
  place(id, name = '') {
    const key = id ? String(id) : `~${encodeURIComponent(name)}`;
    const index = this.byKey.get(key) ?? this.list.push({ key, id, name }) - 1;
    this.byKey.set(key, index);
    return index;
  }
}

/** Single samples, or all that a thread had of one stack in one bucket of time. */
export class Samples {
  /** @param {number} most how many there can be */
  constructor(most) {
    this.count = 0;
    /** Nanoseconds since the start; of a bucket, its middle. */
    this.time = new Float64Array(most);
    /** A place in the list of threads. */
    this.thread = new Int32Array(most);
    this.stack = new Int32Array(most);
    /** The lines that the stack's frames were at, or 0. */
    this.site = new Int32Array(most);
    this.weight = new Float64Array(most);
    /** The width of a bucket, or 0 for single samples. */
    this.step = 0;
    /** When the last one ends, or 0 if there is no clock. */
    this.span = 0;
  }

  /**
   * @param {number} time
   * @param {number} thread
   * @param {number} stack
   * @param {number} weight
   */
  add(time, thread, stack, weight, site = 0) {
    const at = this.count++;
    this.time[at] = time;
    this.thread[at] = thread;
    this.stack[at] = stack;
    this.weight[at] = weight;
    this.site[at] = site;
  }
}

const USUAL_INTERVAL = 1e6;

/**
 * The median time from one sample of a thread to its next.
 * @param {Samples} moments
 */
export function usualInterval({ count, time, thread }) {
  const intervals = [];
  for (let i = 1; i < count; i++) {
    if (thread[i] === thread[i - 1] && time[i] > time[i - 1]) intervals.push(time[i] - time[i - 1]);
  }
  return Float64Array.from(intervals).sort()[intervals.length >> 1] ?? USUAL_INTERVAL;
}
