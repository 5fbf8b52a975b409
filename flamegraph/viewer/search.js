// Finds frames by name, in the whole of a tree and not only in what is drawn.

import { isVanished, partIn } from './scene.js';

/** @typedef {import('./tree.js').Tree} Tree */

/** A set of names, and where they are in any tree. */
export class Marks {
  /**
   * @param {Uint8Array} ofName 1 for each name in the set
   * @param {boolean} recolors whether marked frames take the search colour
   */
  constructor(ofName, recolors) {
    this.ofName = ofName;
    this.recolors = recolors;
    /** @type {Map<Tree, Int32Array>} for each node, how many marked nodes precede it */
    this.counts = new Map();
  }

  /**
   * Whether a node from `first` up to `end` is marked.
   * @param {Tree} tree
   * @param {number} first
   * @param {number} end
   */
  anyAmong(tree, first, end) {
    let counts = this.counts.get(tree);
    if (!counts) {
      counts = new Int32Array(tree.count + 1);
      for (let node = 0; node < tree.count; node++) {
        counts[node + 1] = counts[node] + (this.ofName[tree.name[node]] ?? 0);
      }
      this.counts.set(tree, counts);
    }
    return counts[end] > counts[first];
  }
}

/**
 * Names are full of a pattern's signs. So the text is looked for as it is if it is a whole name,
 * such as "[unknown]"; if it is no pattern, such as "f("; or if only that finds it, as with "f(int)".
 * @param {string[]} names
 * @param {string} text
 * @param {boolean} matchCase
 */
function matchNames(names, text, matchCase) {
  /** @param {string} source */
  const matching = (source) => {
    const pattern = new RegExp(source, matchCase ? '' : 'i');
    return Uint8Array.from(names, (name) => Number(pattern.test(name)));
  };
  const escaped = text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  if (escaped === text) return { ofName: matching(text), literal: false };
  try {
    const ofName = names.includes(text) ? null : matching(text);
    if (ofName?.includes(1)) return { ofName, literal: false };
  } catch {
    // It is no pattern.
  }
  return { ofName: matching(escaped), literal: true };
}

/**
 * The marked nodes that are in no other.
 * @param {Tree} tree
 * @param {Uint8Array} ofName
 * @param {number} first
 */
function outermost(tree, ofName, first) {
  const found = [];
  for (let node = first; node < tree.count;) {
    const isMarked = ofName[tree.name[node]];
    if (isMarked) found.push(node);
    node = isMarked ? tree.after[node] : node + 1;
  }
  return found;
}

export class Search {
  /**
   * @param {import('./scene.js').Scene} scene
   * @param {import('./profile.js').Profile} profile
   * @param {string} text
   * @param {boolean} matchCase
   */
  constructor(scene, { tree, names }, text, matchCase) {
    const texts = names.list.map((_, id) => names.text(id));
    const { ofName, literal } = matchNames(texts, text, matchCase);
    this.literal = literal;
    this.marks = new Marks(ofName, true);
    /** @type {import('./scene.js').Frame[]} those that are in no other, heaviest first */
    this.matches = [];
    /** Of the profile's stacks that hold a match, each counted once, even if it is hidden. */
    this.weight = outermost(tree, ofName, 1).reduce((sum, node) => sum + tree.total[node], 0);
    /** The match that was last stepped to. */
    this.current = -1;

    for (const part of scene.parts) {
      for (const node of outermost(part.tree, ofName, part.role === 'callers' ? 1 : 0)) {
        if (part.size[node] > 0) this.matches.push({ part, node });
      }
    }
    this.matches.sort((a, b) => b.part.weight[b.node] - a.part.weight[a.node]);
    const present = this.matches.filter((frame) => !isVanished(frame));
    /** Of the stacks in which a match can be seen. Callers and callees would count some twice. */
    this.shownWeight = partIn(scene, 'callers')
      ? this.weight * Math.sign(this.matches.length)
      : present.reduce((sum, { part, node }) => sum + part.weight[node], 0);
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
