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

/**
 * A time with enough digits to tell it from one that is `step` away.
 * @param {number} nanoseconds
 * @param {number} step
 */
export function formatInstant(nanoseconds, step) {
  if (!nanoseconds) return '0';
  const power = Math.max(0, Math.min(3, Math.floor(Math.log10(nanoseconds) / 3)));
  const decimals = Math.max(0, 3 * power - Math.floor(Math.log10(step)));
  const unit = ['ns', '\u00b5s', 'ms', 's'][power];
  return `${(nanoseconds / 1000 ** power).toFixed(decimals)} ${unit}`;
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
  return (change < 0 ? '-' : change ? '+' : '') + formatShare(Math.abs(change), whole);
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
