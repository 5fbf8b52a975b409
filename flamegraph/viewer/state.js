// All that the user has chosen, and how the URL keeps it.

/**
 * @typedef {object} State
 * @property {string} zoom a frame's key
 * @property {string} range "LOW~HIGH", when zoomed in further than a frame
 * @property {string} search
 * @property {boolean} matchCase
 * @property {string} function whose callers and callees are shown
 * @property {boolean} own
 * @property {boolean} hidePlumbing
 * @property {boolean} bottomUp
 * @property {boolean} icicle
 * @property {boolean} heaviest
 * @property {boolean} timeline
 * @property {boolean} table
 * @property {string} theme "light", "dark", or empty for the system's
 */

/** @typedef {{[Key in keyof State]: State[Key] extends boolean ? Key : never}[keyof State]} Switch */

/**
 * @param {import('./settings.js').Settings} settings
 * @param {boolean} hidePlumbing
 * @returns {State}
 */
export function defaultState({ bottomUp, icicle, timeline }, hidePlumbing) {
  const blank = { zoom: '', range: '', search: '', function: '', theme: '' };
  const off = { matchCase: false, own: false, heaviest: false, table: false };
  return { ...blank, ...off, bottomUp, icicle, timeline, hidePlumbing };
}

/**
 * @param {State} defaults
 * @returns {State}
 */
export function stateFromUrl(defaults) {
  const given = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(defaults).map(([key, usual]) => {
    const text = given.get(key);
    if (text === null) return [key, usual];
    return [key, typeof usual === 'boolean' ? text === '1' : text];
  });
  return Object.fromEntries(entries);
}

/**
 * @param {State} state
 * @param {State} defaults
 * @param {boolean} isStep whether Back should undo it
 */
export function stateToUrl(state, defaults, isStep) {
  const changed = new URLSearchParams();
  for (const [key, value] of Object.entries(state)) {
    if (value === defaults[/** @type {keyof State} */ (key)]) continue;
    changed.set(key, String(typeof value === 'boolean' ? Number(value) : value));
  }
  if (String(changed) === location.hash.slice(1)) return;
  try {
    history[isStep ? 'pushState' : 'replaceState'](null, '', `#${changed}`);
  } catch {
    // A sandboxed frame has no history, and Safari limits how fast it may change.
  }
}
