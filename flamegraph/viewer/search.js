// Finds frames by name, in the whole of a tree and not only in what is drawn.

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
 * What is not a regular expression, such as "operator(", is looked for as it is.
 * @param {string} text
 * @param {boolean} matchCase
 */
function compilePattern(text, matchCase) {
  const flags = matchCase ? '' : 'i';
  try {
    return { pattern: new RegExp(text, flags), literal: false };
  } catch {
    const escaped = text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
    return { pattern: new RegExp(escaped, flags), literal: true };
  }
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
    const { pattern, literal } = compilePattern(text, matchCase);
    const ofName = Uint8Array.from(names.list, (_, id) => Number(pattern.test(names.text(id))));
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
