// Decodes what collapse/export/embedded_write.c stores.

import { Names, utf8 } from './names.js';
import { storedText } from './settings.js';
import { Tree } from './tree.js';

const Flag = { DIFFERENTIAL: 1, ROOTED_AT_THREADS: 2, FRACTIONS: 4 };

/** `enum weight_unit` in core/profile/weight.h. */
export const Unit = { SAMPLES: 0, NANOSECONDS: 1, BYTES: 2, EVENTS: 3 };

/**
 * @typedef {object} Moment One sample. They are sorted by thread, then by time.
 * @property {number} thread
 * @property {number} time nanoseconds since the first
 * @property {number} node
 * @property {number} weight
 */

/**
 * @typedef {object} Profile
 * @property {boolean} differential
 * @property {number} unit
 * @property {string} event
 * @property {string[]} notes
 * @property {Names} names
 * @property {Tree} tree
 * @property {Moment[]} timeline
 */

/** @param {string} base64 */
function bytesOf(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

class Decoder {
  /** @param {Uint8Array} data */
  constructor(data) {
    this.data = data;
    this.at = 0;
    this.flags = 0;
    this.names = new Names();
    this.paths = [''];
  }

  number() {
    let value = 0;
    for (let scale = 1; this.at < this.data.length; scale *= 128) {
      const byte = this.data[this.at++];
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new Error('the stored profile is cut short');
  }

  bytes() {
    const length = this.number();
    this.at += length;
    return this.data.subarray(this.at - length, this.at);
  }

  text() {
    return utf8.decode(this.bytes());
  }

  weight() {
    const whole = this.number();
    return this.flags & Flag.FRACTIONS ? whole + this.number() / 1e18 : whole;
  }

  path() {
    const id = this.number();
    if (id === this.paths.length) this.paths.push(this.text());
    return this.paths[id];
  }

  name() {
    const id = this.number();
    if (id === this.names.list.length) {
      this.names.list.push({
        bytes: this.bytes(),
        origin: this.number(),
        module: this.path(),
        file: this.path(),
        line: this.number(),
        color: 0,
        owner: '',
        text: undefined,
      });
    }
    return id;
  }

  tree() {
    const tree = new Tree(this.number());
    tree.threads = Boolean(this.flags & Flag.ROOTED_AT_THREADS);
    for (let node = 0; node < tree.count; node++) {
      const step = node ? this.number() : 1;
      if (node) {
        let parent = node - 1;
        for (let climb = step >> 1; climb; climb--) parent = tree.parent[parent];
        tree.parent[node] = parent;
        tree.name[node] = this.name();
      }
      if (step & 1) {
        tree.self[node] = this.weight();
        if (this.flags & Flag.DIFFERENTIAL) tree.selfBefore[node] = this.weight();
      }
    }
    return tree.complete();
  }

  timeline() {
    const length = this.number();
    if (length) this.number(); // when it began
    return Array.from({ length }, () => ({
      thread: this.number(),
      time: this.number(),
      node: this.number(),
      weight: this.weight(),
    }));
  }

  /** @returns {Profile} */
  profile() {
    this.number(); // the version, which is that of this script
    this.flags = this.number();
    const unit = this.number();
    const event = this.text();
    // The settings say the command, the duration and the sample count in words.
    this.text();
    this.number();
    this.number();
    return {
      differential: Boolean(this.flags & Flag.DIFFERENTIAL),
      unit,
      event,
      notes: Array.from({ length: this.number() }, () => this.text()),
      names: this.names,
      tree: this.tree(),
      timeline: this.timeline(),
    };
  }
}

/** @param {import('./settings.js').Settings} settings */
export function readProfile(settings) {
  const profile = new Decoder(bytesOf(storedText('flamekit-profile'))).profile();
  const colors = bytesOf(settings.nameColors);
  profile.names.list.forEach((name, id) => {
    const owner = settings.functions[id];
    name.owner = typeof owner === 'number' ? profile.names.functionOf(owner) : owner;
    name.color = (colors[3 * id] << 16) | (colors[3 * id + 1] << 8) | colors[3 * id + 2];
  });
  return profile;
}
