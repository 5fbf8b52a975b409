// All that follows from one state. A view never changes; the next one reuses what it can.

import { Figures } from './figures.js';
import { NO_FUNCTION } from './names.js';
import { placeOfKey } from './places.js';
import { Readings } from './readings.js';
import { SceneMaker, partIn } from './scene.js';
import { Search, Spellings } from './search.js';
import { Selection } from './selection.js';
import { NO_NAME } from './tree.js';

/** @typedef {import('./state.js').State} State */
/** @typedef {import('./places.js').Place} Place */
/** @typedef {import('./scene.js').Frame} Frame */

/** @type {(keyof State)[]} */
const SCENE_KEYS = [
  'function',
  'own',
  'hidePlumbing',
  'bottomUp',
  'heaviest',
  'earlier',
  'timeline',
  'within',
];

/** What all the views of a profile share. */
export class Stage {
  /**
   * @param {import('./profile.js').Profile} profile
   * @param {import('./settings.js').Settings} settings
   */
  constructor(profile, settings) {
    this.profile = profile;
    this.settings = settings;
    this.maker = new SceneMaker(profile, settings);
    this.spellings = new Spellings(profile.names);
  }
}

export class View {
  /**
   * @param {Stage} stage
   * @param {State} state
   * @param {View} [last]
   * @param {{zoom?: Place | null, within?: Place | null}} known to save looking for them
   */
  constructor(stage, state, last, known = {}) {
    const { profile, settings, maker } = stage;
    /** @type {(...keys: (keyof State)[]) => View | undefined} the last, if these are the same */
    const alike = (...keys) =>
      keys.every((it) => state[it] === last?.state[it]) ? last : undefined;
    const sameShapes = alike('function', 'own', 'hidePlumbing', 'bottomUp', 'timeline');
    this.stage = stage;
    this.state = state;

    /** @type {Figures} */
    this.figures =
      alike('time', 'threads', 'compare')?.figures ??
      new Figures(profile, settings, new Selection(profile, state), state.compare);

    /** @type {Place | null} */
    this.within =
      known.within ??
      (sameShapes && alike('within')?.within) ??
      (state.within
        ? placeOfKey(profile, state.within, [maker.shape(state, !state.bottomUp)])
        : null);

    // A range of time only moves the window over a flame chart.
    const isPanned = last?.scene.isChart && !state.function && !this.figures.before;
    const sameWeights = isPanned ? alike('threads') : alike('time', 'threads', 'compare');
    /** @type {import('./scene.js').Scene} */
    this.scene =
      (sameWeights && alike(...SCENE_KEYS)?.scene) ??
      maker.make(state, this.figures, this.stacksWithin());

    /** @type {Place | null} */
    this.place = this.scene.isChart
      ? null
      : (known.zoom ?? this.keptPlace(alike('zoom')) ?? this.findPlace());
    /** @type {Frame | null} */
    this.zoom =
      this.scene === last?.scene && this.place === last.place ? last.zoom : this.frameAt();

    const sameText = alike('search', 'matchCase');
    const { names } = profile;
    /** @type {{ofName: Uint8Array, literal: boolean} | null} */
    this.found =
      sameText?.found?.ofName.length === names.list.length || !state.search
        ? (sameText?.found ?? null)
        : stage.spellings.find(state.search, state.matchCase);
    /** @type {Search | null} */
    this.search =
      this.scene === last?.scene && this.found === last.found
        ? last.search
        : this.found && new Search(this.scene, profile, this.found);
    /** @type {Readings} */
    this.readings = new Readings(this);
  }

  /** The main shape, and that of the callers if there is one. */
  shapes() {
    return this.scene.parts.filter((part) => part.role !== 'vanished').map((part) => part.shape);
  }

  /** @param {View} [last] */
  keptPlace(last) {
    return last?.place && this.shapes().includes(last.place.shape) ? last.place : undefined;
  }

  findPlace() {
    return placeOfKey(this.stage.profile, this.state.zoom, this.shapes());
  }

  stacksWithin() {
    if (!this.within) return null;
    const { shape, node } = this.within;
    const name = this.stage.profile.names.text(shape.tree.name[node]);
    return { label: `all in ${name}`, stacks: shape.stacksThrough(node) };
  }

  /**
   * The frame at a place; or its nearest caller, if it has no weight in the selection.
   * @returns {Frame | null}
   */
  frameAt(place = this.place) {
    const part = place && this.scene.parts.find((it) => it.role === place.role);
    if (!part || part.shape !== place.shape) return null;
    let { node } = place;
    while (node && !part.size[node]) node = part.tree.parent[node];
    return node || part.role === 'vanished' ? { part, node } : null;
  }

  /** What the zoomed frame, or else the whole scene, spans. */
  bounds() {
    if (!this.zoom) return [0, this.scene.extent];
    const { part, node } = this.zoom;
    return [part.start[node], part.start[node] + part.size[node]];
  }

  /** What is in the window. */
  range() {
    const { hasRange, from, to } = this.figures.selection;
    if (this.scene.hasClock) return hasRange ? [from, to] : this.bounds();
    const [first, last] = this.bounds();
    const shares = this.state.range.split('~').map(Number);
    const fits = shares[0] >= 0 && shares[1] > shares[0] && shares[1] <= 1;
    return fits ? shares.map((share) => first + share * (last - first)) : [first, last];
  }

  isMagnified() {
    return this.scene.hasClock ? this.figures.selection.hasRange : Boolean(this.state.range);
  }

  isMerged() {
    return Boolean(partIn(this.scene, 'callers'));
  }

  /** @param {Frame} frame */
  nameOf({ part, node }) {
    const name = part.tree.name[node];
    return name === NO_NAME ? part.label : this.stage.profile.names.text(name);
  }

  /**
   * NO_FUNCTION for a root, a thread and the like.
   * @param {Frame | null | undefined} frame
   */
  functionOf(frame) {
    if (!frame || frame.part.tree.isThread(frame.node)) return NO_FUNCTION;
    return this.stage.profile.names.functions[frame.part.tree.name[frame.node]] ?? NO_FUNCTION;
  }
}
