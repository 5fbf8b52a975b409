// Fits names into a number of columns, by the rules of flamegraph/picture/label.c.

import { withoutGenerics } from './generics.js';

const FEWEST_LETTERS = 3;
const WIDE = /[\u1100-\u115f\u2e80-\ud7a3\uf900-\ufaff\uff00-\uff60\u{1f300}-\u{10ffff}]/u;
const UNPRINTABLE = /[\p{Cc}\p{Noncharacter_Code_Point}]/gu;
const MINOR = /^(?:$|[{\d]|(?:cold|constprop|isra|llvm|lto_priv|part|func\d+|operator\(\))$)/;

/** @param {string} letter */
function columnsOf(letter) {
  return letter >= '\u1100' && WIDE.test(letter) ? 2 : 1;
}

/**
 * @param {string} text
 * @param {number} columns
 */
function fits(text, columns) {
  if (text.length > 2 * columns) return false;
  for (const letter of text) {
    columns -= columnsOf(letter);
    if (columns < 0) return false;
  }
  return true;
}

/** @param {string} text */
export function printable(text) {
  if (!/[^ -~]/.test(text)) return text;
  return text.replace(UNPRINTABLE, (letter) => (letter === '\t' ? ' ' : '\ufffd'));
}

/**
 * The text, or its start and an ellipsis; nothing, if under three letters would remain.
 * @param {string} text
 * @param {number} columns
 */
export function clip(text, columns) {
  if (fits(text, columns)) return printable(text);
  if (columns <= FEWEST_LETTERS) return '';
  let start = '';
  for (const letter of text) {
    columns -= columnsOf(letter);
    if (columns < 1) break;
    start += letter;
  }
  return `${printable(start)}\u2026`;
}

/**
 * "T" for "<&a::T as b::Trait>", "<impl b::Trait for a::T>" and "<a::T>".
 * @param {string} segment
 */
function typeOf(segment) {
  if (!segment.startsWith('<') || !segment.endsWith('>')) return segment;
  const words = segment
    .slice(1, -1)
    .split(' as ')[0]
    .split(/[: <&*]/);
  const type = words[words.length - 1];
  return (type.startsWith('[') ? type : type.replace(/]$/, '')) || segment;
}

/**
 * Each segment of a path, with the separator that follows it.
 * @param {string} path
 * @returns {[string, string][]}
 */
function splitPath(path) {
  const separators = /::| /.test(path) ? '`' : '`./';
  /** @type {[string, string][]} */
  const segments = [];
  let start = 0;
  for (let at = 0, depth = 0; at < path.length; at++) {
    if (path[at] >= 'a' && path[at] <= 'z') continue;
    if ('<([{'.includes(path[at])) depth++;
    else if (depth && '>)]}'.includes(path[at])) depth--;
    const separator = path.startsWith('::', at) ? '::' : path[at];
    if (!depth && (separator === '::' || separators.includes(separator))) {
      segments.push([typeOf(path.slice(start, at)), separator]);
      start = at + separator.length;
      at = start - 1;
    }
  }
  if (start < path.length) segments.push([path.slice(start), '']);
  return segments;
}

/** @type {Map<string, {plain: string, segments: [string, string][]}>} */
const parsedNames = new Map();

/**
 * Every zoom fits the same names to other widths.
 * @param {string} name
 */
function parsed(name) {
  let parts = parsedNames.get(name);
  if (!parts) {
    const plain = name.includes('<') ? withoutGenerics(name) : name;
    parts = { plain, segments: splitPath(plain) };
    parsedNames.set(name, parts);
  }
  return parts;
}

/**
 * All the ways in which shorten() writes a name, but for leaving out its start or its end.
 * @param {string} name
 */
export function spellingsOf(name) {
  const whole = printable(name);
  if (!whole.includes('<')) return [whole];
  const plain = withoutGenerics(whole);
  const spellings = plain === whole ? [whole] : [whole, plain];
  if (!plain.includes('<')) return spellings;
  return [...spellings, splitPath(plain).reduce((text, it) => text + it[0] + it[1], '')];
}

/**
 * The text, or its start and its end around an ellipsis.
 * @param {string} text
 * @param {number} letters
 */
export function elide(text, letters) {
  const half = letters >> 1;
  return printable(
    text.length > letters ? `${text.slice(0, half)}\u2026${text.slice(-half)}` : text,
  );
}

/**
 * As much of a function's name as fits.
 * @param {string} name
 * @param {number} columns
 */
export function shorten(name, columns) {
  if (fits(name, columns)) return printable(name);
  if (columns < FEWEST_LETTERS) return '';
  const { plain, segments } = parsed(name);
  if (fits(plain, columns)) return printable(plain);

  let label = null;
  let tail = '';
  for (let i = segments.length - 1; i >= 0; i--) {
    const [segment, separator] = segments[i];
    tail = segment + separator + tail;
    if (i && MINOR.test(segment)) continue;
    label ??= segment;
    if (!fits(tail, columns)) break;
    label = tail;
  }
  return clip(label ?? '', columns);
}
