// All that the user has chosen, and how the URL keeps it.

/**
 * @typedef {object} State
 * @property {string} zoom a frame's key
 * @property {string} within the key of the frame that was zoomed on before Bottom-up was switched
 * @property {string} range "LOW~HIGH", as shares of the zoomed frame, when magnified
 * @property {string} time "FROM~TO", in seconds
 * @property {string} threads the keys of the picked ones, between commas
 * @property {boolean} compare the selection with the rest
 * @property {boolean} threadRows
 * @property {string} source the function whose lines are shown
 * @property {string} search
 * @property {boolean} matchCase
 * @property {string} function whose callers and callees are shown
 * @property {boolean} own
 * @property {boolean} hidePlumbing
 * @property {boolean} bottomUp
 * @property {boolean} icicle
 * @property {boolean} heaviest
 * @property {boolean} earlier whether a comparison has the widths of its earlier profile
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
export function defaultState({ bottomUp, icicle, timeline, comparison }, hidePlumbing) {
  const blank = {
    zoom: '',
    within: '',
    range: '',
    search: '',
    function: '',
    source: '',
    theme: '',
  };
  const unselected = { time: '', threads: '', compare: false, threadRows: false };
  const off = { matchCase: false, own: false, heaviest: false, table: false };
  const earlier = Boolean(comparison?.earlierWidths);
  return { ...blank, ...unselected, ...off, bottomUp, icicle, timeline, hidePlumbing, earlier };
}

/**
 * @param {string} address what follows the #
 * @param {State} defaults
 * @returns {State}
 */
export function stateOfAddress(address, defaults) {
  const given = new URLSearchParams(address);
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
 */
export function addressOfState(state, defaults) {
  const changed = new URLSearchParams();
  for (const [key, value] of Object.entries(state)) {
    if (value === defaults[/** @type {keyof State} */ (key)]) continue;
    changed.set(key, String(typeof value === 'boolean' ? Number(value) : value));
  }
  return String(changed).replaceAll('%7E', '~');
}

/**
 * @typedef {object} Address Where the state is kept.
 * @property {() => string} read
 * @property {(address: string, isStep: boolean) => void} write a step is what Back undoes
 */

/** @type {Address} */
export const PAGE_ADDRESS = {
  read: () => location.hash.slice(1),
  write(address, isStep) {
    if (address === location.hash.slice(1)) return;
    try {
      history[isStep ? 'pushState' : 'replaceState'](null, '', `#${address}`);
    } catch {
      // A sandboxed frame has no history, and Safari limits how fast it may change.
    }
  },
};
