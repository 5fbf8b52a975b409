// What flamegraph/picture/viewer.c tells the viewer. Colours are 0xRRGGBB, or -1 for none.

/**
 * @typedef {object} FrameAttributes From --nameattr.
 * @property {number} name
 * @property {string} title
 * @property {string} [href]
 * @property {string} [target]
 */

/**
 * @typedef {object} Settings
 * @property {string} title
 * @property {string} subtitle
 * @property {string} facts
 * @property {string} notes
 * @property {string} measure what follows an amount, such as " of CPU time"
 * @property {boolean} tellsWaiting whether both running and waiting were measured
 * @property {number[]} idleThreads the ids of those that only waited, and in one place
 * @property {boolean} marksPauses whether a gap in a flame chart means that the thread did not run
 * @property {import('./noise.js').Comparison} [comparison] of a differential profile
 * @property {boolean} hasSource whether --source was given
 * @property {{label: string, color: number}[]} legend
 * @property {string[]} origins the label of each origin
 * @property {string} countName
 * @property {string} nameType
 * @property {number} factor
 * @property {number} total the weight of the full width, or 0
 * @property {number} width 0 to fill the window
 * @property {number} rowHeight
 * @property {boolean} fixedRowHeight
 * @property {number} minWidth
 * @property {boolean} minWidthIsPercent
 * @property {boolean} crowds whether thin neighbours are drawn as one
 * @property {boolean} icicle
 * @property {boolean} bottomUp
 * @property {boolean} timeline
 * @property {string} fonts
 * @property {number} fontSize
 * @property {number} fontWidth
 * @property {boolean} truncateRight
 * @property {'name' | 'origin' | 'change' | 'width'} scheme
 * @property {boolean} tellsOwnCode
 * @property {string} nameColors three bytes for each stored name, in base64
 * @property {number} rootColor
 * @property {number} neutralColor
 * @property {number} waitingColor
 * @property {number} moreColor
 * @property {number} lessColor
 * @property {number} backgroundTop
 * @property {number} backgroundBottom
 * @property {number} searchColor
 * @property {number} strokeColor
 * @property {number} uiColor
 * @property {(number | string)[]} functions see add_functions()
 * @property {FrameAttributes[]} attributes
 */

/**
 * The text of all the elements with this tag.
 * @param {string} tag
 */
export function storedText(tag) {
  return Array.from(document.getElementsByTagName(tag), (piece) => piece.textContent).join('');
}

/** @returns {Settings} */
export function readSettings() {
  return JSON.parse(storedText('flamekit-settings'));
}
