// The part of the recording that the user has chosen: a range of time, some threads, or both.

/** @typedef {import('./samples.js').Samples} Samples */

/**
 * A range as the address has it, in seconds.
 * @param {number} from in nanoseconds
 * @param {number} to
 */
export function timeKey(from, to) {
  return `${Math.round(from) / 1e9}~${Math.round(to) / 1e9}`;
}

export class Selection {
  /**
   * What does not fit the profile, as in the address of another graph, is left out.
   * @param {import('./profile.js').Profile} profile
   * @param {{time: string, threads: string}} state
   */
  constructor({ clock, threads }, state) {
    this.span = clock?.span ?? 0;
    const grain = clock?.step || 1;
    const [from, to] = state.time
      .split('~')
      .map((seconds) => Math.ceil(Math.round(Number(seconds) * 1e9) / grain - 0.5) * grain)
      .map((time) => Math.max(0, Math.min(time, this.span)));
    this.hasRange = to > from && to - from < this.span;
    this.from = this.hasRange ? from : 0;
    this.to = this.hasRange ? to : this.span;

    const known = clock ? state.threads.split(',').filter((key) => threads.byKey.has(key)) : [];
    /** The keys of the picked threads; with none, all count. */
    this.threads = new Set(known);
    /** For each thread, 1 if it counts. */
    this.counts = Uint8Array.from(threads.list, ({ key }) =>
      Number(!known.length || this.threads.has(key)),
    );
    this.isPartial = this.hasRange || this.counts.includes(0);
  }

  /**
   * The weights of stacks within the selection, and in what it is compared with: the same threads
   * at other times, or else the other threads.
   * @param {Samples} samples
   * @param {number} stackCount
   */
  split({ count, time, thread, stack, weight }, stackCount, counts = this.counts) {
    const { from, to, hasRange } = this;
    const inside = new Float64Array(stackCount);
    const rest = new Float64Array(stackCount);
    for (let i = 0; i < count; i++) {
      const isPicked = counts[thread[i]];
      if (isPicked && (!hasRange || (time[i] >= from && time[i] < to))) {
        inside[stack[i]] += weight[i];
      } else if (isPicked || !hasRange) {
        rest[stack[i]] += weight[i];
      }
    }
    return { inside, rest };
  }
}
