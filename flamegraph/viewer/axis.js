// The ticks of an axis of time.

import { formatInstant, isLong } from './format.js';

/** In seconds. Beyond them, steps are days. */
const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200];
const DAY = 86400e9;

/**
 * The next of 1, 2, 5, 10, 20...
 * @param {number} least
 */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find((step) => step * power >= least) ?? 10);
}

/**
 * @param {import('./format.js').Clock} profile
 * @param {number} low in nanoseconds
 * @param {number} high
 * @param {number} width in pixels, as each tick's `x` is
 */
export function ticksOf(profile, low, high, width, spacing = 90) {
  const scale = width / (high - low);
  const least = Math.max(1, spacing / scale);
  const onClock = isLong(profile) && least > 1e9;
  const seconds = CLOCK_STEPS.find((it) => it * 1e9 >= least);
  const step = !onClock ? roundStep(least) : seconds ? seconds * 1e9 : roundStep(least / DAY) * DAY;
  // Ticks fall on round times of the day.
  const start = isLong(profile) ? profile.startOfDay : 0;
  const local = start && start - new Date(start).getTimezoneOffset() * 60e3;
  const phase = ((local % (DAY / 1e6)) * 1e6) % step;
  const first = Math.ceil((low + phase) / step);
  return Array.from({ length: Math.floor((high + phase) / step) - first + 1 }, (_, i) => {
    const time = (first + i) * step - phase;
    return { x: Math.round((time - low) * scale), label: formatInstant(profile, time, step) };
  });
}
