// The viewer's model: the current view, and the actions that lead to the next.

import { NO_FUNCTION } from './names.js';
import { isBuriedInPlumbing } from './opening.js';
import { carryPlace, keyOfPlace } from './places.js';
import { isCut } from './scene.js';
import { Marks } from './search.js';
import { timeKey } from './selection.js';
import { addressOfState, defaultState, stateOfAddress } from './state.js';
import { Stage, View } from './view.js';

/** @typedef {import('./state.js').State} State */
/** @typedef {import('./scene.js').Frame} Frame */
/** @typedef {import('./places.js').Place} Place */

/** Closer in than this share of the whole, positions would run out of digits. */
const SMALLEST_RANGE = 1e-12;
const SHORTEST_TIME = 1000;
const UNZOOMED = { zoom: '', within: '', range: '' };

/** @type {(frame: Frame) => Place} */
const placeOf = ({ part, node }) => ({ role: part.role, shape: part.shape, node });

export class Session {
  /**
   * @param {import('./profile.js').Profile} profile
   * @param {import('./settings.js').Settings} settings
   * @param {import('./state.js').Address} address
   */
  constructor(profile, settings, address) {
    this.profile = profile;
    this.settings = settings;
    this.address = address;
    this.stage = new Stage(profile, settings);
    const mayHide = settings.tellsOwnCode && !settings.bottomUp;
    this.defaults = defaultState(settings, mayHide && isBuriedInPlumbing(profile));
    this.view = new View(this.stage, stateOfAddress(address.read(), this.defaults));
    /** The frames that the user chose, to come back to after a switch has hidden them. */
    this.chosen = { zoom: this.view.place, within: this.view.within };
    /** The frame that the keys and the status line are about. */
    this.selected = this.view.zoom;
    /** @type {Marks | null} the function that the pointer is on, outside the graph */
    this.spotlight = null;
    /** @type {(() => void)[]} called after every change */
    this.listeners = [];
  }

  get state() {
    return this.view.state;
  }

  notify() {
    for (const listener of this.listeners) listener();
  }

  /** After Back, or an edit of the address. */
  followAddress() {
    this.adopt(new View(this.stage, stateOfAddress(this.address.read(), this.defaults), this.view));
    this.chosen = { zoom: this.view.place, within: this.view.within };
    this.notify();
  }

  /** @param {View} view */
  adopt(view) {
    const old = this.view;
    this.view = view;
    if (view.scene !== old.scene || view.zoom !== old.zoom) this.selected = view.zoom;
    // What the pointer is on may go, and would never say that it was left.
    const rowsChange = view.found !== old.found || view.state.table !== old.state.table;
    if (rowsChange || view.scene !== old.scene || view.figures !== old.figures)
      this.spotlight = null;
  }

  /**
   * @param {View} view
   * @param {boolean} isStep whether Back should undo it
   */
  show(view, isStep) {
    this.adopt(view);
    this.address.write(addressOfState(view.state, this.defaults), isStep);
    this.notify();
  }

  /**
   * For all but the zoom, which it keeps wherever that has a meaning.
   * @param {Partial<State>} changes
   * @param {boolean} [isStep]
   */
  change(changes, isStep = true) {
    const { stage, view: old } = this;
    const state = { ...old.state, ...changes };
    /** @type {(...keys: (keyof State)[]) => boolean} */
    const differ = (...keys) => keys.some((key) => state[key] !== old.state[key]);
    if (state.source && changes.function) state.source = changes.function;
    if (!state.time && !state.threads) state.compare = false;
    if (
      differ('function', 'timeline') ||
      this.losesZoom(state) ||
      (old.scene.isChart && differ('compare'))
    ) {
      this.chosen = { zoom: null, within: null };
      this.show(new View(stage, { ...state, ...UNZOOMED }, old), isStep);
    } else if (
      differ('own', 'hidePlumbing', 'bottomUp', 'heaviest', 'earlier') &&
      !old.scene.isChart
    ) {
      this.show(this.reshaped(state), isStep);
    } else {
      this.show(new View(stage, state, old), isStep);
    }
  }

  /**
   * What has vanished and what is new share a place, but no frames.
   * @param {State} state
   */
  losesZoom(state) {
    return state.earlier !== this.state.earlier && this.view.place?.role === 'vanished';
  }

  /**
   * The same frames under other switches. Turned the other way up, a zoomed frame has no box of
   * its own, so only its stacks are shown.
   * @param {State} state
   */
  reshaped(state) {
    const { stage, profile, view: old } = this;
    const isTurned = state.bottomUp !== old.state.bottomUp;
    if (isTurned) this.chosen = { zoom: this.chosen.within, within: this.chosen.zoom };
    const shapes = old.isMerged() ? stage.maker.around(state) : [stage.maker.shape(state)];
    /** @type {(place: Place | null, shape?: import('./shape.js').Shape) => Place | null} */
    const carry = (place, shape) => {
      const carried =
        place && carryPlace(profile, place, shape ?? shapes[Number(place.role === 'callers')]);
      return carried?.node || (carried?.role === 'vanished' && !shape) ? carried : null;
    };
    const zoom = carry(this.chosen.zoom);
    const within =
      this.chosen.within && carry(this.chosen.within, stage.maker.shape(state, !state.bottomUp));
    const keys = {
      zoom: keyOfPlace(profile.names, zoom),
      within: keyOfPlace(profile.names, within),
    };
    const view = new View(stage, { ...state, ...keys, range: '' }, old, { zoom, within });
    if (isTurned || !old.isMagnified()) return view;

    // The frame in the middle of the window stays where it is.
    const [low, high] = old.range();
    const focus = frameInMiddle(old);
    const moved = view.frameAt(carry(placeOf(focus)));
    const shift = moved ? moved.part.start[moved.node] - focus.part.start[focus.node] : 0;
    return new View(stage, { ...view.state, ...rangeKeys(view, low + shift, high - low) }, view);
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
    const { view, state } = this;
    if (key === 'hidePlumbing' && state.own) return { own: false };
    if (key === 'heaviest' && view.scene.isChart) return { timeline: false };
    if (key === 'timeline' && view.figures.againstRest) {
      return { compare: false, function: '', ...UNZOOMED };
    }
    const needsWhole = key === 'bottomUp' || key === 'timeline';
    return needsWhole && view.isMerged() ? { function: '' } : undefined;
  }

  /** @param {import('./state.js').Switch} key */
  isOn(key) {
    return this.state[key] && !this.obstacleTo(key);
  }

  /**
   * Whether a switch means anything here.
   * @param {keyof State} key
   */
  offers(key) {
    const { profile, settings, view } = this;
    if (key === 'own' || key === 'hidePlumbing') return settings.tellsOwnCode;
    if (key === 'compare') return view.figures.selection.isPartial;
    if (key === 'earlier') return Boolean(settings.comparison);
    if (key === 'threadRows') return Boolean(profile.clock);
    return key !== 'timeline' || profile.moments.count > 0;
  }

  /**
   * @param {number} from in nanoseconds; the range is moved into the recording
   * @param {number} length
   * @param {boolean} [isStep]
   */
  selectTime(from, length, isStep = true) {
    const { clock } = this.profile;
    if (!clock) return;
    const size = Math.max(length, clock.step || SHORTEST_TIME);
    const start = Math.max(0, Math.min(from, clock.span - size));
    this.change({ time: size < clock.span ? timeKey(start, start + size) : '' }, isStep);
  }

  /** @param {import('./samples.js').Thread} thread */
  toggleThread({ key }) {
    const picked = new Set(this.view.figures.selection.threads);
    if (!picked.delete(key)) picked.add(key);
    this.change({ threads: [...picked].join(',') });
  }

  clearSelection() {
    this.change({ time: '', threads: '' });
  }

  /**
   * In a flame chart, what is in the window is what is selected.
   * @param {number} low
   * @param {number} size
   * @param {boolean} [isStep]
   */
  showRange(low, size, isStep = !this.view.isMagnified()) {
    if (this.view.scene.hasClock) this.selectTime(low, size, isStep);
    else this.change(rangeKeys(this.view, low, size), isStep);
  }

  /**
   * @param {number} factor above 1 to zoom in
   * @param {number} [pivot] the place that stays put, from 0 at the left to 1 at the right
   */
  magnify(factor, pivot = 0.5) {
    const [low, high] = this.view.range();
    const size = (high - low) / factor;
    this.showRange(low + (high - low - size) * pivot, size);
  }

  /** @param {number} share of the window; above 0 to look further right */
  pan(share) {
    const [low, high] = this.view.range();
    if (this.view.isMagnified()) this.showRange(low + share * (high - low), high - low, false);
  }

  /** @param {Frame | null} frame null for the whole scene */
  zoomTo(frame) {
    const { view, profile } = this;
    const owner = view.functionOf(frame);
    const follows = view.state.source && owner !== NO_FUNCTION;
    const source = follows ? profile.names.functionName(owner) : view.state.source;
    if (view.scene.isChart) {
      // One can then look around the frame, which a zoomed graph does not allow.
      const [low, size] = frame?.node
        ? [frame.part.start[frame.node], frame.part.size[frame.node]]
        : view.bounds();
      const threads = frame && isCut(frame) ? frame.part.thread : view.state.threads;
      this.showRange(low, size, true);
      this.change({ source, threads }, false);
      return;
    }
    const key = frame ? keyOfPlace(profile.names, placeOf(frame)) : '';
    const zoom = frame && key ? placeOf(frame) : null;
    const within = frame ? view.state.within : '';
    this.chosen = { zoom, within: frame && this.chosen.within };
    const state = { ...view.state, zoom: key, within, range: '', source };
    this.show(new View(this.stage, state, view, { zoom }), true);
  }

  isZoomed() {
    const { view } = this;
    return Boolean(view.zoom || view.scene.stacks) || view.isMagnified();
  }

  /** To the nearest caller that is wider. */
  zoomOut() {
    const { view } = this;
    if (view.scene.isChart) return this.magnify(1 / 4);
    if (!view.zoom)
      return this.zoomTo(view.isMagnified() ? { part: view.scene.parts[0], node: 0 } : null);
    if (view.isMagnified()) return this.zoomTo(view.zoom);
    const { part } = view.zoom;
    let { node } = view.zoom;
    const size = part.size[node];
    while (node && part.size[node] === size) node = part.tree.parent[node];
    return this.zoomTo(part.size[node] > size ? { part, node } : null);
  }

  /** Undoes the most specific choice that is still in force. */
  stepBack() {
    const { state } = this;
    if (this.isZoomed()) this.zoomTo(null);
    else if (state.search) this.change({ search: '' });
    else if (state.source) this.change({ source: '' });
    else if (state.function) this.change({ function: '' });
    else if (state.compare) this.change({ compare: false });
    else if (state.time || state.threads) this.clearSelection();
    else this.select(null);
  }

  /** @param {Frame | null | undefined} frame */
  select(frame) {
    const { selected } = this;
    if (frame?.part === selected?.part && frame?.node === selected?.node) return;
    this.selected = frame ? { part: frame.part, node: frame.node } : null;
    this.notify();
  }

  /** @param {number} owner a function, or NO_FUNCTION */
  shineOn(owner) {
    const { names } = this.profile;
    this.spotlight = owner === NO_FUNCTION ? null : new Marks(names.framesOf(owner), false);
    this.notify();
  }

  /**
   * @param {'function' | 'source'} key whether to show its callers and callees, or its lines
   * @param {number} owner
   */
  toggleFunction(key, owner) {
    const text = owner === NO_FUNCTION ? '' : this.profile.names.functionName(owner);
    this.change({ [key]: this.state[key] === text ? '' : text });
  }

  /** The function that the user is about: the selected frame's, or the merged one. */
  currentFunction() {
    const { view, selected } = this;
    return view.functionOf(
      selected ?? (view.isMerged() ? { part: view.scene.parts[0], node: 0 } : null),
    );
  }

  /** @param {Frame} frame */
  attributesOf({ part, node }) {
    return this.settings.attributes.find((it) => it.name === part.tree.name[node]);
  }
}

/**
 * @param {View} view
 * @param {number} low
 * @param {number} size
 */
function rangeKeys(view, low, size) {
  const [first, last] = view.bounds();
  const share = Math.max(size, view.scene.extent * SMALLEST_RANGE) / (last - first);
  const start = Math.max(0, Math.min((low - first) / (last - first), 1 - share));
  return { range: share < 1 - 1e-9 ? `${start}~${Math.min(1, start + share)}` : '' };
}

/**
 * The deepest frame in the middle of the window that is wide enough to be what the user looks at.
 * @param {View} view
 * @returns {Frame}
 */
function frameInMiddle(view) {
  const [low, high] = view.range();
  const middle = (low + high) / 2;
  const { divider = Infinity, parts } = view.scene;
  const part = view.zoom?.part ?? parts[Number(middle > divider)];
  const { tree, start, size } = part;
  let found = 0;
  for (let node = 1; node < tree.after[found];) {
    const isThere = start[node] <= middle && middle < start[node] + size[node];
    if (isThere && (size[node] >= (high - low) / 8 || size[found] > high - low)) found = node++;
    else node = tree.after[node];
  }
  return { part, node: found };
}
