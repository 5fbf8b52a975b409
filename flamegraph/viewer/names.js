// The names of frames, and what is known about each.

/** The values of `enum origin` in core/profile/profile.h that matter here. */
export const Origin = { UNKNOWN: 0, OWN: 1, THREAD: 6, BLOCKED: 7 };
export const NO_FUNCTION = -1;

export const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

/**
 * @typedef {object} Name
 * @property {Uint8Array} bytes
 * @property {string} module
 * @property {string} file
 * @property {number} line
 * @property {number} color
 * @property {string} owner what its function is called, if it is that function's first name and
 *   the two differ
 * @property {string} [text] decoded on first use
 */

export class Names {
  constructor() {
    /** @type {Name[]} */
    this.list = [];
    /** @type {number[]} */
    this.origins = [];
    /**
     * The function that each counts with: closures and generic instances share one. A function's
     * number is that of its first name.
     * @type {number[]}
     */
    this.functions = [];
    /** @type {Map<string, number>} */
    this.invented = new Map();
  }

  /**
   * The name with its annotation, such as "_[k]".
   * @param {number} id
   */
  annotated(id) {
    const name = this.list[id];
    name.text ??= utf8.decode(name.bytes);
    return name.text;
  }

  /** @param {number} id */
  text(id) {
    return withoutAnnotation(this.annotated(id));
  }

  /**
   * With its annotation.
   * @param {number} owner
   */
  functionName(owner) {
    return this.list[owner].owner || this.annotated(owner);
  }

  /**
   * Whether it stands for all the unnamed code of a module, as "[libz.so.1]" does.
   * @param {number} id
   */
  isWholeModule(id) {
    const mayBe = this.list[id].bytes[0] === '['.charCodeAt(0);
    return mayBe && this.text(id).endsWith(']') && !this.text(id).includes('+0x');
  }

  /** @param {number} owner */
  isOwn(owner) {
    return this.origins[this.modelOf(owner)] === Origin.OWN && !this.isWholeModule(owner);
  }

  /** @param {string} text as functionName() gives it */
  findFunction(text) {
    if (!text) return NO_FUNCTION;
    return this.functions.findIndex((owner, id) => owner === id && this.functionName(id) === text);
  }

  /**
   * For each name, 1 if it counts with this function.
   * @param {number} owner
   */
  framesOf(owner) {
    return Uint8Array.from(this.functions, (it) => Number(it === owner));
  }

  /**
   * The frame that stands for a function: the shortest, and so not one of its closures.
   * @param {number} owner
   */
  modelOf(owner) {
    const { functions, list } = this;
    let best = owner;
    for (let id = owner; id >= 0; id = functions.indexOf(owner, id + 1)) {
      if (id >= list.length - this.invented.size) break;
      if ((list[id].bytes.length - list[best].bytes.length || this.compare(id, best)) < 0)
        best = id;
    }
    return best;
  }

  /**
   * A name that reads as the function's.
   * @param {number} owner
   */
  nameForFunction(owner) {
    const model = this.modelOf(owner);
    const text = this.functionName(owner);
    if (this.annotated(model) === text) return model;
    return this.invent(text, this.list[model], this.origins[model], owner);
  }

  /**
   * A name for a frame that only the viewer has.
   * @param {string} text
   * @param {Partial<Name>} known
   */
  invent(text, known, origin = Origin.UNKNOWN, owner = NO_FUNCTION) {
    let id = this.invented.get(text);
    if (id === undefined) {
      const blank = { module: '', file: '', line: 0, color: 0 };
      const bytes = new TextEncoder().encode(text);
      id = this.list.push({ ...blank, ...known, bytes, text, owner: '' }) - 1;
      this.origins.push(origin);
      this.functions.push(owner);
      this.invented.set(text, id);
    }
    return id;
  }

  /**
   * In byte order, as the still picture has them.
   * @param {number} first
   * @param {number} second
   */
  compare(first, second) {
    const a = this.list[first].bytes;
    const b = this.list[second].bytes;
    const shared = Math.min(a.length, b.length);
    for (let i = 0; i < shared; i++) {
      if (a[i] !== b[i]) return a[i] - b[i];
    }
    return a.length - b.length;
  }
}

/** @param {string} name */
export function withoutAnnotation(name) {
  return name.length > 4 && name.endsWith(']') && /^_\[[kjiw]]$/.test(name.slice(-4))
    ? name.slice(0, -4)
    : name;
}
