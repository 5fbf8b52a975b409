// The colours of frames, by the rules of flamegraph/picture/coloring.c, and what the dark theme makes of
// them. A colour is 0xRRGGBB.

import { isPause, isVanished } from './scene.js';
import { NO_NAME } from './tree.js';

export const LIGHT_PAPER = 0xffffff;
export const DARK_PAPER = 0x16181d;

/** @param {number} color */
function channelsOf(color) {
  return [color >> 16, (color >> 8) & 255, color & 255];
}

/** @param {number[]} channels */
function fromChannels(channels) {
  return channels.reduce(
    (color, it) => (color << 8) | Math.round(Math.max(0, Math.min(255, it))),
    0,
  );
}

/**
 * @param {number} from
 * @param {number} to
 * @param {number} share 0 gives `from`, 1 gives `to`
 */
export function mix(from, to, share) {
  const target = channelsOf(to);
  return fromChannels(channelsOf(from).map((it, i) => it + (target[i] - it) * share));
}

/** @param {number} color */
export function isDark(color) {
  const [red, green, blue] = channelsOf(color);
  return 299 * red + 587 * green + 114 * blue < 118000;
}

/** @param {number} color */
export function hex(color) {
  return `#${color.toString(16).padStart(6, '0')}`;
}

/**
 * Strong colours stay, and pale ones recede into the dark as they did into the white.
 * @param {number} color
 */
export function forDarkPaper(color) {
  const channels = channelsOf(color);
  const brightest = Math.max(...channels);
  const strength = Math.min(1, (brightest - Math.min(...channels)) / 170) ** 2;
  const deeper = channels.map((it) => brightest - (brightest - it) * (2.1 - 1.1 * strength));
  return mix(DARK_PAPER, fromChannels(deeper), 0.28 + 0.66 * strength);
}

/**
 * @param {import('./settings.js').Settings} settings
 * @param {number} before
 * @param {number} after
 */
export function changeColor({ neutralColor, moreColor, lessColor }, before, after) {
  if (before === after) return neutralColor;
  const change = Math.abs(after - before) / Math.max(before, after);
  return mix(neutralColor, after > before ? moreColor : lessColor, change ** 0.75);
}

/**
 * @param {import('./settings.js').Settings} settings
 * @param {import('./names.js').Names} names
 * @param {import('./scene.js').Frame} frame
 * @param {number} share of the full width
 */
export function frameColor(settings, names, frame, share) {
  const { tree, total, before } = frame.part;
  const { node } = frame;
  if (before) {
    if (isVanished(frame) && total[node] && before[node]) return settings.rootColor;
    if (isVanished(frame)) return total[node] ? settings.moreColor : settings.lessColor;
    const change = frame.part.change?.(node);
    if (change && !change.standsOut) return settings.neutralColor;
    return changeColor(settings, change?.expected ?? before[node], total[node]);
  }
  if (isPause(frame)) return settings.neutralColor;
  if (tree.name[node] === NO_NAME) return settings.rootColor;
  if (settings.scheme === 'width') {
    return mix(settings.neutralColor, settings.moreColor, Math.sqrt(share));
  }
  if (settings.scheme === 'origin' && tree.isThread(node)) return settings.rootColor;
  return names.list[tree.name[node]].color;
}
