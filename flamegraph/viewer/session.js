// The viewer's model: the state, all that follows from it, and the actions that change it.

import { isBuriedInPlumbing } from './opening.js';
import { SceneMaker, findSameFrame, frameByKey, frameKey, isVanished, partIn } from './scene.js';
import { Marks, Search } from './search.js';
import { defaultState, stateFromUrl, stateToUrl } from './state.js';
import { NO_NAME } from './tree.js';

/** @typedef {import('./state.js').State} State */
/** @typedef {import('./scene.js').Frame} Frame */

/** @type {(keyof State)[]} */
const SCENE_KEYS = ['function', 'own', 'hidePlumbing', 'bottomUp', 'heaviest', 'timeline'];
/** Closer in than this share of the whole, positions would run out of digits. */
const SMALLEST_RANGE = 1e-12;

export class Session {
  /**
   * @param {import('./profile.js').Profile} profile
   * @param {import('./settings.js').Settings} settings
   */
  constructor(profile, settings) {
    this.profile = profile;
    this.settings = settings;
    this.maker = new SceneMaker(profile, settings);
    const mayHide = settings.tellsOwnCode && !settings.bottomUp;
    this.defaults = defaultState(settings, mayHide && isBuriedInPlumbing(profile));
    this.state = stateFromUrl(this.defaults);
    this.scene = this.maker.make(this.state);
    this.search = this.makeSearch();
    this.zoom = frameByKey(this.scene, this.state.zoom);
    /** The frame that the keys and the status line are about. */
    this.selected = this.zoom;
    /** @type {Marks | null} the function that the pointer is on, outside the graph */
    this.spotlight = null;
    /** @type {(() => void)[]} called after every change */
    this.listeners = [];
    addEventListener('popstate', () => this.adopt(stateFromUrl(this.defaults)));
  }

  makeSearch() {
    const { search, matchCase } = this.state;
    return search ? new Search(this.scene, this.profile, search, matchCase) : null;
  }

  notify() {
    for (const listener of this.listeners) listener();
  }

  /**
   * @param {State} state
   * @param {boolean} [keepsStack] whether to stay zoomed on the same stack in a new scene
   */
  adopt(state, keepsStack = false) {
    const old = this.state;
    this.state = state;
    const newScene = SCENE_KEYS.some((key) => state[key] !== old[key]);
    if (newScene) {
      this.scene = this.maker.make(state);
      this.spotlight = null;
      const same = keepsStack && this.zoom && findSameFrame(this.scene, this.zoom);
      if (same) state.zoom = frameKey(this.scene, same);
    }
    if (newScene || state.search !== old.search || state.matchCase !== old.matchCase) {
      this.search = this.makeSearch();
    }
    // The row of the table that the pointer is on may go, and would never say that it was left.
    if (state.search !== old.search || state.table !== old.table) this.spotlight = null;
    if (newScene || state.zoom !== old.zoom) {
      this.zoom = frameByKey(this.scene, state.zoom);
      this.selected = this.zoom;
    }
    this.notify();
  }

  /**
   * @param {Partial<State>} changes
   * @param {boolean} [isStep] whether Back should undo it
   */
  change(changes, isStep = true) {
    const reshapes = SCENE_KEYS.some((key) => key in changes);
    const unzoomed = reshapes ? { zoom: '', range: '' } : {};
    this.adopt({ ...this.state, ...unzoomed, ...changes }, 'heaviest' in changes);
    stateToUrl(this.state, this.defaults, isStep);
  }

  /** @param {import('./state.js').Switch} key */
  toggle(key) {
    if (this.offers(key)) this.change({ [key]: !this.isOn(key), ...this.obstacleTo(key) });
  }

  /**
   * The change that it takes for a switch to have any effect.
   * @param {import('./state.js').Switch} key
   * @returns {Partial<State> | undefined}
   */
  obstacleTo(key) {
    if (key === 'hidePlumbing' && this.state.own) return { own: false };
    if (key === 'heaviest' && partIn(this.scene, 'lane')) return { timeline: false };
    const needsWhole = key === 'bottomUp' || key === 'timeline';
    return needsWhole && partIn(this.scene, 'callers') ? { function: '' } : undefined;
  }

  /** @param {import('./state.js').Switch} key */
  isOn(key) {
    return this.state[key] && !this.obstacleTo(key);
  }

  /**
   * Whether a switch means anything for this profile.
   * @param {keyof State} key
   */
  offers(key) {
    if (key === 'own' || key === 'hidePlumbing') return this.settings.tellsOwnCode;
    return key !== 'timeline' || this.profile.timeline.length > 0;
  }

  /** What the zoomed frame, or else the whole scene, spans. */
  bounds() {
    if (!this.zoom) return [0, this.scene.extent];
    const { part, node } = this.zoom;
    return [part.start[node], part.start[node] + part.size[node]];
  }

  /** What is in view. */
  range() {
    const [low, high] = this.state.range.split('~').map(Number);
    return low >= 0 && high > low && high <= this.scene.extent ? [low, high] : this.bounds();
  }

  /**
   * @param {number} low
   * @param {number} size
   * @param {boolean} [isStep]
   */
  showRange(low, size, isStep = !this.state.range) {
    const [first, last] = this.bounds();
    const length = Math.max(size, this.scene.extent * SMALLEST_RANGE);
    const start = Math.max(first, Math.min(low, last - length));
    const range = length < last - first ? `${start}~${Math.min(last, start + length)}` : '';
    this.change({ range }, isStep);
  }

  /**
   * @param {number} factor above 1 to zoom in
   * @param {number} [pivot] the place that stays put, from 0 at the left to 1 at the right
   */
  magnify(factor, pivot = 0.5) {
    const [low, high] = this.range();
    const size = (high - low) / factor;
    this.showRange(low + (high - low - size) * pivot, size);
  }

  /** @param {Frame | null} frame null for the whole scene */
  zoomTo(frame) {
    const isWhole = !frame || (!frame.node && ['main', 'callers'].includes(frame.part.role));
    this.change({ zoom: isWhole ? '' : frameKey(this.scene, frame), range: '' });
  }

  /** To the nearest caller that is wider. */
  zoomOut() {
    if (this.state.range || !this.zoom) return this.zoomTo(this.zoom);
    const { part } = this.zoom;
    let { node } = this.zoom;
    const size = part.size[node];
    while (node && part.size[node] === size) node = part.tree.parent[node];
    return this.zoomTo(part.size[node] > size ? { part, node } : null);
  }

  /** Undoes the most specific choice that is still in force. */
  stepBack() {
    if (this.zoom || this.state.range) this.zoomTo(null);
    else if (this.state.search) this.change({ search: '' });
    else if (this.state.function) this.change({ function: '' });
    else this.select(null);
  }

  /** @param {Frame | null} frame */
  select(frame) {
    this.selected = frame && { part: frame.part, node: frame.node };
    this.notify();
  }

  /** @param {string} owner a function, or empty for none */
  shineOn(owner) {
    this.spotlight = owner ? new Marks(this.profile.names.framesOf(owner), false) : null;
    this.notify();
  }

  /** @param {string} owner */
  toggleFunction(owner) {
    this.change({ function: this.state.function === owner ? '' : owner });
  }

  /** @param {Frame} frame */
  nameOf({ part, node }) {
    const name = part.tree.name[node];
    return name === NO_NAME ? part.label : this.profile.names.text(name);
  }

  /**
   * Empty for a root or a thread.
   * @param {Frame} frame
   */
  functionOf({ part: { tree }, node }) {
    const isFunction = tree.name[node] !== NO_NAME && !tree.isThread(node);
    return isFunction ? this.profile.names.functionOf(tree.name[node]) : '';
  }

  /** @param {Frame} frame */
  attributesOf({ part, node }) {
    return this.settings.attributes.find((it) => it.name === part.tree.name[node]);
  }

  /**
   * The weight that a frame's share is of.
   * @param {Frame} frame
   */
  wholeOf(frame) {
    return isVanished(frame) ? this.profile.tree.totalBefore[0] : this.maker.fullWeight;
  }
}
