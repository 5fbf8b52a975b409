// The names of frames, and what is known about each.

/** The values of `enum origin` in core/profile/profile.h that matter here. */
export const Origin = { UNKNOWN: 0, OWN: 1, THREAD: 6, BLOCKED: 7 };

export const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

/**
 * @typedef {object} Name
 * @property {Uint8Array} bytes
 * @property {number} origin
 * @property {string} module
 * @property {string} file
 * @property {number} line
 * @property {number} color
 * @property {string} owner the function that it counts with; empty if that is itself
 * @property {string} [text] decoded on first use
 */

export class Names {
  constructor() {
    /** @type {Name[]} */
    this.list = [];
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
   * The function that a frame counts with: closures and generic instances share one.
   * @param {number} id
   */
  functionOf(id) {
    return this.list[id].owner || this.annotated(id);
  }

  /**
   * For each name, 1 if it counts with this function.
   * @param {string} owner
   */
  framesOf(owner) {
    return Uint8Array.from(this.list, (_, id) => Number(this.functionOf(id) === owner));
  }

  /**
   * A name for a frame that only the viewer has.
   * @param {string} text
   * @param {Partial<Name>} known
   */
  invent(text, known) {
    let id = this.invented.get(text);
    if (id === undefined) {
      const blank = { origin: Origin.UNKNOWN, module: '', file: '', line: 0, color: 0 };
      const bytes = new TextEncoder().encode(text);
      id = this.list.push({ ...blank, ...known, bytes, text, owner: '' }) - 1;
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
  return name.length > 4 && /^_\[[kjiw]]$/.test(name.slice(-4)) ? name.slice(0, -4) : name;
}
