// Weight over time, in bars that are wide enough to read.

import { isWaiting } from './profile.js';

const BAR_PIXELS = 3;
/** With fewer samples in a bar, the strip would show chance and not activity. */
const SAMPLES_PER_BAR = 8;
const FEWEST_BARS = 24;
/** A bar that is taller than the usual one by this factor is part of a spike. */
const SPIKE_FACTOR = 1.3;

/**
 * @typedef {object} Bars
 * @property {Float64Array} all
 * @property {Float64Array} running
 * @property {Float64Array} marked
 */

export class Activity {
  /**
   * @param {import('./profile.js').Profile} profile
   * @param {import('./samples.js').Samples} clock
   * @param {number} width in pixels
   * @param {boolean} tellsWaiting
   */
  constructor(profile, clock, width, tellsWaiting) {
    this.clock = clock;
    const samples = profile.sampleCount || clock.count;
    const most = Math.max(FEWEST_BARS, Math.min(width / BAR_PIXELS, samples / SAMPLES_PER_BAR));
    const grain = clock.step || 1;
    /** How long a bar is: whole buckets. */
    this.step = Math.ceil(clock.span / most / grain) * grain;
    this.count = Math.ceil(clock.span / this.step);
    this.waits = tellsWaiting
      ? Uint8Array.from(profile.weights, (_, stack) => Number(isWaiting(profile, stack)))
      : null;
  }

  /**
   * @param {ArrayLike<number>} rowOf for each thread, the row that it counts in, or -1
   * @param {number} rowCount
   * @param {Uint8Array | null} marked 1 for the stacks to tell apart
   * @returns {Bars[]}
   */
  bars(rowOf, rowCount, marked) {
    const { clock, step, count, waits } = this;
    const { time, thread, stack, weight } = clock;
    const rows = Array.from({ length: rowCount }, () => {
      const [all, running, lit] = [0, 1, 2].map(() => new Float64Array(count));
      return { all, running, marked: lit };
    });
    for (let i = 0; i < clock.count; i++) {
      if (rowOf[thread[i]] < 0) continue;
      const row = rows[rowOf[thread[i]]];
      const bar = Math.min(count - 1, Math.floor(time[i] / step));
      row.all[bar] += weight[i];
      if (!waits?.[stack[i]]) row.running[bar] += weight[i];
      if (marked?.[stack[i]]) row.marked[bar] += weight[i];
    }
    return rows;
  }

  /**
   * The start and the length of the spike at a time; where there is none, of a short stretch.
   * @param {Bars} bars
   * @param {number} time
   */
  spikeAt({ running }, time) {
    const { step, count, clock } = this;
    const usual = running.slice().sort()[count >> 1];
    // A spike may be thinner than a finger.
    const pointed = Math.max(0, Math.min(count - 1, Math.floor(time / step)));
    const reach = Math.ceil(count / 100);
    let peak = pointed;
    for (let bar = pointed - reach; bar <= pointed + reach; bar++) {
      if (running[bar] > running[peak]) peak = bar;
    }
    if (running[peak] <= usual * SPIKE_FACTOR) return [time - clock.span / 40, clock.span / 20];
    const least = usual + (running[peak] - usual) / 3;
    let [first, last] = [peak, peak];
    // One low bar does not end it.
    while (running[first - 1] > least || running[first - 2] > least) first--;
    while (running[last + 1] > least || running[last + 2] > least) last++;
    return [first * step, Math.min((last + 1) * step, clock.span) - first * step];
  }

  /**
   * For each thread, its weight within a range, and how much of that was running.
   * @param {number} threadCount
   * @param {number} from
   * @param {number} to
   */
  byThread(threadCount, from, to) {
    const { count, time, thread, stack, weight } = this.clock;
    const [all, running] = [new Float64Array(threadCount), new Float64Array(threadCount)];
    for (let i = 0; i < count; i++) {
      if (time[i] < from || time[i] >= to) continue;
      all[thread[i]] += weight[i];
      if (!this.waits?.[stack[i]]) running[thread[i]] += weight[i];
    }
    return { all, running };
  }
}
