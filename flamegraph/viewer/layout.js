// Where each frame goes, by the rules of flamegraph/picture/layout.c.

/** A frame that only rounding brings into view is narrower than this. */
const HAIRLINE = 1e-6;

/**
 * @typedef {object} Box
 * @property {import('./scene.js').Part} part
 * @property {number} node of a crowd, its widest frame
 * @property {number} x in pixels
 * @property {number} width
 * @property {number} row
 * @property {number} weight
 * @property {number} crowd how many thin frames it stands for, or 0
 * @property {boolean} marked
 */

/**
 * @typedef {object} Viewport
 * @property {number} low the start of what is in view
 * @property {number} high
 * @property {number} width in pixels
 * @property {number} minWidth
 * @property {boolean} crowds
 * @property {import('./scene.js').Frame | null} zoom
 * @property {import('./search.js').Marks | null} marks
 */

export class Layout {
  /**
   * @param {import('./scene.js').Scene} scene
   * @param {Viewport} viewport
   */
  constructor(scene, viewport) {
    this.viewport = viewport;
    /** @type {Box[]} */
    this.boxes = [];
    /** The rows run from `firstRow`, which callers make negative, up to `endRow`. */
    this.firstRow = 0;
    this.endRow = scene.rows ?? 0;
    /** @type {Box | null} */
    this.crowd = null;
    this.widestInCrowd = 0;

    const { zoom } = viewport;
    for (const part of scene.parts) if (!zoom?.node || zoom.part === part) this.place(part);
  }

  /** @param {Box} box */
  add(box) {
    this.boxes.push(box);
    this.firstRow = Math.min(this.firstRow, box.row);
    this.endRow = Math.max(this.endRow, box.row + 1);
  }

  endCrowd() {
    const { crowd, viewport } = this;
    if (crowd && (crowd.marked || (viewport.crowds && crowd.width >= viewport.minWidth))) {
      this.add(crowd);
    }
    this.crowd = null;
  }

  /** @param {Box} box */
  joinCrowd(box) {
    const last = this.crowd;
    if (last && (last.row !== box.row || box.x - (last.x + last.width) >= this.viewport.minWidth)) {
      this.endCrowd();
    }
    if (!this.crowd) {
      this.crowd = box;
      this.widestInCrowd = 0;
    } else {
      this.crowd.weight += box.weight;
    }
    const { crowd } = this;
    if (box.width > this.widestInCrowd) {
      this.widestInCrowd = box.width;
      crowd.node = box.node;
    }
    crowd.crowd++;
    crowd.width = box.x + box.width - crowd.x;
    crowd.marked ||= box.marked;
  }

  /** @param {import('./scene.js').Part} part */
  place(part) {
    const { low, high, width: fullWidth, minWidth, marks, zoom } = this.viewport;
    const { tree, start, size, order } = part;
    const { after } = order ?? tree;
    const scale = fullWidth / (high - low);
    const direction = part.role === 'callers' ? -1 : 1;
    // Callers hang from the root of the callees, if that is shown.
    let node = direction < 0 && zoom?.part !== part ? (order?.next[0] ?? 1) : 0;
    while (node < tree.count) {
      const left = (start[node] - low) * scale;
      const whole = size[node] * scale;
      const x = Math.max(0, left);
      const width = Math.min(fullWidth, left + whole) - x;
      const thin = node > 0 && whole < minWidth;
      if (width < HAIRLINE || (thin && !part.weight[node])) {
        node = after[node];
        continue;
      }
      const isLast = thin || tree.depth[node] === part.lastDepth;
      const row = part.row + direction * tree.depth[node];
      const marked = marks !== null && marks.isOn(part, node, isLast);
      const box = { part, node, x, width, row, weight: part.weight[node], crowd: 0, marked };
      if (thin) {
        this.joinCrowd(box);
      } else {
        this.endCrowd();
        this.add(box);
      }
      node = isLast ? after[node] : (order?.next[node] ?? node + 1);
    }
    this.endCrowd();
  }

  /**
   * @param {number} x
   * @param {number} row
   */
  boxAt(x, row) {
    return this.boxes.find(
      (box) => box.row === row && x >= box.x && x < box.x + Math.max(box.width, 1),
    );
  }

  /** @param {import('./scene.js').Frame} frame */
  boxOf({ part, node }) {
    return this.boxes.find((box) => box.node === node && box.part === part && !box.crowd);
  }
}
