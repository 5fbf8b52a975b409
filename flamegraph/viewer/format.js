// Numbers for people, as weight_describe() in core/profile/weight.c words them.

import { Unit } from './profile.js';

/**
 * Three significant digits, in the largest unit that leaves at least one.
 * @param {number} amount
 * @param {number} step
 * @param {string[]} units
 */
function scaled(amount, step, units) {
  let unit = 0;
  for (; unit + 1 < units.length && amount >= step - 0.5; unit++) amount /= step;
  const decimals = unit === 0 || amount >= 99.95 ? 0 : amount >= 9.995 ? 1 : 2;
  return `${amount.toFixed(decimals)} ${units[unit]}`;
}

/** @param {number} nanoseconds */
export function formatTime(nanoseconds) {
  return scaled(nanoseconds, 1000, ['ns', '\u00b5s', 'ms', 's']);
}

/** A recording that lasts longer is told in the time of day, or else in minutes. */
const LONG_RECORDING = 60e9;

/** @typedef {Pick<import('./profile.js').Profile, 'clock' | 'startOfDay'>} Clock */

/** @param {Clock} profile */
export function isLong({ clock }) {
  return (clock?.span ?? 0) >= LONG_RECORDING;
}

/**
 * "14:03:05.2", or "3:05.2" from the start.
 * @param {number} startOfDay
 * @param {number} nanoseconds
 * @param {number} decimals
 */
function formatClock(startOfDay, nanoseconds, decimals) {
  const inSecond = (startOfDay % 1000) / 1000;
  const [whole, fraction] = (inSecond + nanoseconds / 1e9).toFixed(decimals).split('.');
  const date = new Date((Math.floor(startOfDay / 1000) + Number(whole)) * 1000);
  const hours = startOfDay ? date.getHours() : Math.floor(Number(whole) / 3600);
  const rest = startOfDay
    ? [date.getMinutes(), date.getSeconds()]
    : [date.getUTCMinutes(), date.getUTCSeconds()];
  const fields = startOfDay || hours ? [hours, ...rest] : rest;
  const text = fields.map((it, i) => String(it).padStart(i || startOfDay ? 2 : 1, '0')).join(':');
  return fraction ? `${text}.${fraction}` : text;
}

/**
 * A time with enough digits to tell it from one that is `step` away.
 * @param {Clock} profile
 * @param {number} nanoseconds
 * @param {number} step
 * @param {number} [latest] which decides the unit
 */
export function formatInstant(profile, nanoseconds, step, latest = nanoseconds) {
  const power = isLong(profile) ? 3 : Math.max(0, Math.min(3, Math.floor(Math.log10(latest) / 3)));
  const decimals = Math.max(0, 3 * power - Math.floor(Math.log10(step)));
  if (isLong(profile)) return formatClock(profile.startOfDay, nanoseconds, decimals);
  if (!nanoseconds) return '0';
  const unit = ['ns', '\u00b5s', 'ms', 's'][power];
  return `${(nanoseconds / 1000 ** power).toFixed(decimals)} ${unit}`;
}

/**
 * Both ends in one unit, with the digits that give the length to within a percent.
 * @param {Clock} profile
 * @param {number} from
 * @param {number} to
 */
export function formatSpan(profile, from, to) {
  let step = 10 ** Math.floor(Math.log10(Math.max(1, (to - from) / 100)));
  const phase = isLong(profile) ? (profile.startOfDay % 1000) * 1e6 : 0;
  /** @param {number} time */
  const endsInZero = (time) => Math.round((time + phase) / step) % 10 === 0;
  while (step < to - from && endsInZero(from) && endsInZero(to)) step *= 10;
  return [from, to].map((time) => formatInstant(profile, time, step, to)).join(' to ');
}

/** @param {number} count */
export function formatCount(count) {
  return count.toLocaleString('en-US', { maximumFractionDigits: 6 });
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function formatShare(part, whole, decimals = 1) {
  const one = 10 ** decimals;
  return `${(Math.round(((100 * part) / (whole || 1)) * one) / one).toFixed(decimals)}%`;
}

/**
 * With more digits where it would read as nothing.
 * @param {number} part
 * @param {number} whole
 */
export function formatFineShare(part, whole, decimals = 1) {
  const percent = (100 * part) / (whole || 1);
  const isLost = percent > 0 && percent < 0.5 / 10 ** decimals;
  if (!isLost) return formatShare(part, whole, decimals);
  return percent < 1e-5 ? '<0.00001%' : `${percent.toPrecision(1)}%`;
}

/**
 * @param {number} change
 * @param {number} whole
 */
export function formatChange(change, whole) {
  // Less than this is what scaling leaves of no change.
  const sign = Math.abs(change) <= 1e-12 * whole ? '' : change < 0 ? '-' : '+';
  return sign + formatShare(Math.abs(change), whole);
}

/**
 * @param {import('./profile.js').Profile} profile
 * @param {import('./settings.js').Settings} settings
 * @param {number} weight
 */
export function formatAmount({ unit, event }, { factor, countName }, weight) {
  const amount = weight * factor;
  if (!countName && unit === Unit.NANOSECONDS) return formatTime(amount);
  if (!countName && unit === Unit.BYTES) {
    return scaled(amount, 1024, ['B', 'KiB', 'MiB', 'GiB', 'TiB']);
  }
  const samples = amount === 1 ? 'sample' : 'samples';
  const noun = countName || (unit === Unit.EVENTS ? event || 'events' : samples);
  return `${formatCount(amount)} ${noun}`;
}
