// Regular expressions that take time in proportion to the text. The browser's own backtrack, and
// never finish "(.*::)*new" on a long name. They still check the syntax, and test single letters.

/** Counted repeats are written out, so they can make a pattern of any size. */
const MOST_STEPS = 5000;
const MOST_CONDITIONS = 12;
const MOST_CACHED_STATES = 5000;

const LETTER = /\[(?:\\.|[^\]\\])*]|\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|c[a-zA-Z]|[^])|[^]/y;
const REPEAT = /(?:([*+?])|\{(\d+)(,(\d*))?\})\??/y;
const GROUP = /\((?:\?(?::|(<?)([=!])|<[^>]*>))?/y;
const ANCHOR = /[$^]|\\[bB]/y;
const BACK_REFERENCE = /\\[1-9k]/y;

/**
 * What holds between two letters: an anchor, or a look ahead or behind.
 * @typedef {(text: string) => (at: number) => boolean} Condition
 */

/**
 * @typedef {{letter: RegExp} | {condition: Condition} | {choices: Term[][]}
 *   | {repeated: Term, least: number, most: number}} Term
 */

/**
 * @typedef {object} Step One state of the automaton. The first is the end of a match.
 * @property {number[]} next
 * @property {RegExp} [letter] that it consumes
 * @property {number} [bit] of the condition that it needs
 */

/**
 * @typedef {object} Position All the steps that the text so far can have led to.
 * @property {number[]} steps
 * @property {boolean} matched
 * @property {Map<number, Position>} next by letter and conditions
 */

/** @type {(text: string, at: number) => boolean} */
const isWordEdge = (text, at) => /\w/.test(text.charAt(at - 1)) !== /\w/.test(text.charAt(at));

/** @type {Record<string, Condition>} */
const ANCHORS = {
  '^': () => (at) => at === 0,
  $: (text) => (at) => at === text.length,
  '\\b': (text) => (at) => isWordEdge(text, at),
  '\\B': (text) => (at) => !isWordEdge(text, at),
};

class Automaton {
  /**
   * @param {Term} term
   * @param {boolean} backwards whether it reads from the end of the text
   */
  constructor(term, backwards) {
    this.backwards = backwards;
    /** @type {Step[]} */
    this.steps = [{ next: [] }];
    /** @type {Condition[]} */
    this.conditions = [];
    this.size = 0;
    this.start = this.compile(term, 0);
    /** @type {Map<string, Position>} */
    this.positions = new Map();
    /** @type {Position} before any text */
    this.outset = { steps: [], matched: false, next: new Map() };
  }

  /**
   * The step that matches the term and then goes on to `then`.
   * @param {Term} term
   * @param {number} then
   * @returns {number}
   */
  compile(term, then) {
    const { steps, conditions } = this;
    if (++this.size > MOST_STEPS) throw new SyntaxError('too large');
    if ('letter' in term) return steps.push({ letter: term.letter, next: [then] }) - 1;
    if ('condition' in term) {
      if (!conditions.includes(term.condition)) conditions.push(term.condition);
      if (conditions.length > MOST_CONDITIONS) throw new SyntaxError('too large');
      return steps.push({ bit: 1 << conditions.indexOf(term.condition), next: [then] }) - 1;
    }
    if ('choices' in term) {
      const next = term.choices.map((terms) =>
        (this.backwards ? terms : [...terms].reverse()).reduce(
          (rest, it) => this.compile(it, rest),
          then,
        ),
      );
      return steps.push({ next }) - 1;
    }
    let first = then;
    if (term.most === Infinity) {
      first = steps.push({ next: [then] }) - 1;
      steps[first].next.push(this.compile(term.repeated, first));
    } else {
      for (let count = term.least; count < term.most; count++) {
        first = steps.push({ next: [then, this.compile(term.repeated, first)] }) - 1;
      }
    }
    for (let count = 0; count < term.least; count++) first = this.compile(term.repeated, first);
    return first;
  }

  /**
   * A match may start anywhere, so the start is always among the steps.
   * @param {Position} from
   * @param {string} letter
   * @param {number} bits the conditions that hold after it
   */
  advance(from, letter, bits) {
    const { steps, positions } = this;
    const taken = from.steps.filter((step) => steps[step].letter?.test(letter));
    const reached = new Set([this.start, ...taken.map((step) => steps[step].next[0])]);
    for (const step of reached) {
      const { letter: wanted, bit, next } = steps[step];
      if (!wanted && (!bit || bits & bit)) for (const it of next) reached.add(it);
    }
    const waiting = [...reached].filter((step) => !step || steps[step].letter);
    const key = String(waiting.sort((a, b) => a - b));
    if (positions.size > MOST_CACHED_STATES) {
      positions.clear();
      this.outset.next.clear();
    }
    const position = positions.get(key) ?? {
      steps: waiting,
      matched: reached.has(0),
      next: new Map(),
    };
    positions.set(key, position);
    return position;
  }

  /**
   * Whether there is a match. With `ends`, it marks every place where one ends instead.
   * @param {string} text
   * @param {Uint8Array} [ends]
   */
  scan(text, ends) {
    const { backwards } = this;
    const tests = this.conditions.map((condition) => condition(text));
    let position = this.outset;
    for (let read = 0; read <= text.length; read++) {
      const at = backwards ? text.length - read : read;
      const code = read ? text.charCodeAt(backwards ? at : at - 1) : 0;
      let bits = 0;
      for (let i = 0; i < tests.length; i++) if (tests[i](at)) bits |= 1 << i;
      const key = (code << MOST_CONDITIONS) | bits;
      let next = position.next.get(key);
      if (!next) {
        next = this.advance(position, String.fromCharCode(code), bits);
        position.next.set(key, next);
      }
      position = next;
      if (position.matched && !ends) return true;
      if (position.matched && ends) ends[at] = 1;
    }
    return false;
  }
}

/**
 * @param {Term} term
 * @param {boolean} behind
 * @param {boolean} wanted
 * @returns {Condition}
 */
function lookAround(term, behind, wanted) {
  const automaton = new Automaton(term, !behind);
  return (text) => {
    const ends = new Uint8Array(text.length + 1);
    automaton.scan(text, ends);
    return (at) => Boolean(ends[at]) === wanted;
  };
}

class PatternParser {
  /**
   * @param {string} source which the browser has accepted
   * @param {string} flags
   */
  constructor(source, flags) {
    this.source = source;
    this.flags = flags;
    this.at = 0;
  }

  /** @param {RegExp} token */
  take(token) {
    token.lastIndex = this.at;
    const found = token.exec(this.source);
    if (found) this.at = token.lastIndex;
    return found;
  }

  /** @returns {Term} */
  atom() {
    const group = this.take(GROUP);
    if (group) {
      if (this.source[this.at] === '?') throw new SyntaxError('not supported');
      const inner = this.choices();
      this.at++;
      const [, behind, sign] = group;
      return sign ? { condition: lookAround(inner, Boolean(behind), sign === '=') } : inner;
    }
    const anchor = this.take(ANCHOR);
    if (anchor) return { condition: ANCHORS[anchor[0]] };
    if (this.take(BACK_REFERENCE)) throw new SyntaxError('not supported');
    return { letter: new RegExp(this.take(LETTER)?.[0] ?? '', this.flags) };
  }

  /** @returns {Term} */
  repeat() {
    const repeated = this.atom();
    const found = this.take(REPEAT);
    if (!found) return repeated;
    const [, sign, least, comma, most] = found;
    if (sign) return { repeated, least: Number(sign === '+'), most: sign === '?' ? 1 : Infinity };
    return { repeated, least: Number(least), most: Number(comma ? most || Infinity : least) };
  }

  /** @returns {Term} */
  choices() {
    /** @type {Term[][]} */
    const choices = [[]];
    while (this.at < this.source.length && this.source[this.at] !== ')') {
      if (this.take(/\|/y)) choices.push([]);
      else choices[choices.length - 1].push(this.repeat());
    }
    return { choices };
  }
}

/**
 * A test for texts; or null if the source is no pattern, is huge or has back references.
 * @param {string} source
 * @param {boolean} matchCase
 * @returns {((text: string) => boolean) | null}
 */
export function compilePattern(source, matchCase) {
  if (source.length > MOST_STEPS) return null;
  try {
    const { flags } = new RegExp(source, matchCase ? '' : 'i');
    const automaton = new Automaton(new PatternParser(source, flags).choices(), false);
    return (text) => automaton.scan(text);
  } catch {
    return null;
  }
}
