// Finds frames by name, in the whole of a tree and not only in what is drawn.

import { printable, spellingsOf } from './label.js';
import { NO_FUNCTION, withoutAnnotation } from './names.js';
import { compilePattern } from './pattern.js';

/** @typedef {import('./scene.js').Part} Part */
/** @typedef {import('./names.js').Names} Names */

/** A set of names, and where they are in any part of a scene. */
export class Marks {
  /**
   * @param {Uint8Array} ofName 1 for each name in the set
   * @param {boolean} recolors whether marked frames take the search colour
   */
  constructor(ofName, recolors) {
    this.ofName = ofName;
    this.recolors = recolors;
    /** @type {WeakMap<Part, Int32Array>} for each node, how many marked nodes precede it */
    this.counts = new WeakMap();
  }

  /**
   * @param {Part} part
   * @param {number} node
   * @param {boolean} orDescendant
   */
  isOn(part, node, orDescendant) {
    const { ofName } = this;
    const { tree, size } = part;
    if (!orDescendant) return ofName[tree.name[node]] === 1;
    let counts = this.counts.get(part);
    if (!counts) {
      counts = new Int32Array(tree.count + 1);
      for (let at = 1; at < tree.count; at++) {
        counts[at + 1] = counts[at] + (size[at] && (ofName[tree.name[at]] ?? 0));
      }
      this.counts.set(part, counts);
    }
    return counts[tree.after[node]] > counts[node];
  }
}

/** Every way in which the page writes each name. */
export class Spellings {
  /** @param {Names} names */
  constructor(names) {
    this.names = names;
    /** @type {string[][]} */
    this.exact = [];
    /** @type {string[]} all of a name's, a line each */
    this.lowerCase = [];
  }

  /** Names are spelled at the first search, and so are any that have been invented since. */
  complete() {
    const { names, exact } = this;
    for (let id = exact.length; id < names.list.length; id++) {
      const owner = names.functions[id];
      const all = spellingsOf(names.text(id));
      const ofFunction =
        owner === NO_FUNCTION ? all[0] : withoutAnnotation(names.functionName(owner));
      if (!all.includes(ofFunction)) all.push(...spellingsOf(ofFunction));
      exact.push(all);
      this.lowerCase.push(all.join('\n').toLowerCase());
    }
  }

  /**
   * Names are full of a pattern's signs, as "operator()" and "[unknown]" are. So the text is a
   * pattern only if no name has it as it is. An ellipsis stands for what a label left out.
   * @param {string} text
   * @param {boolean} matchCase
   */
  find(text, matchCase) {
    this.complete();
    const pieces = printable(matchCase ? text : text.toLowerCase()).split('\u2026');
    /** @type {(spelling: string) => boolean} */
    const hasPieces = (spelling) => pieces.every((piece) => spelling.includes(piece));
    const ofName = matchCase
      ? Uint8Array.from(this.exact, (all) => Number(all.some(hasPieces)))
      : Uint8Array.from(this.lowerCase, (all) => Number(hasPieces(all)));
    const hasSigns = /[\\^$.*+?()[\]{}|]/.test(text);
    const test = hasSigns && !ofName.includes(1) && compilePattern(text, matchCase);
    if (!test) return { ofName, literal: hasSigns };
    return { ofName: Uint8Array.from(this.exact, (all) => Number(all.some(test))), literal: false };
  }
}

export class Search {
  /**
   * @param {import('./scene.js').Scene} scene
   * @param {import('./profile.js').Profile} profile
   * @param {{ofName: Uint8Array, literal: boolean}} found
   */
  constructor(scene, profile, { ofName, literal }) {
    this.literal = literal;
    this.marks = new Marks(ofName, true);
    /** @type {import('./scene.js').Frame[]} those that are in no other, heaviest first */
    this.matches = [];
    /** The match that was last stepped to. */
    this.current = -1;
    for (const part of scene.parts) {
      for (const node of part.tree.outermost(ofName, Number(part.role === 'callers'))) {
        if (part.size[node] > 0) this.matches.push({ part, node });
      }
    }
    this.matches.sort((a, b) => b.part.weight[b.node] - a.part.weight[a.node]);

    /** For each stack, 1 if the scene has it, and a match in it can be seen. */
    this.shown = new Uint8Array(profile.tree.count);
    /** The same if it has a match that a switch hides, and no other. */
    this.hidden = new Uint8Array(profile.tree.count);
    const inProfile = profile.tree.holding(ofName);
    for (const { tree, ends } of new Set(scene.parts.map((part) => part.shape))) {
      const holds = tree.holding(ofName);
      for (let stack = 0; stack < ends.length; stack++) {
        if (ends[stack] < 0 || scene.stacks?.[stack] === 0) continue;
        this.shown[stack] |= holds[ends[stack]];
        this.hidden[stack] = inProfile[stack] & ~this.shown[stack];
      }
    }
  }

  /**
   * The next or previous match, going round.
   * @param {1 | -1} direction
   * @returns {import('./scene.js').Frame | undefined}
   */
  step(direction) {
    const count = this.matches.length;
    if (!count) return undefined;
    const from = this.current < 0 && direction < 0 ? 0 : this.current;
    this.current = (from + direction + count) % count;
    return this.matches[this.current];
  }
}
