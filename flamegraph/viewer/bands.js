// Fills thousands of boxes with a few calls of the canvas. A row of boxes is the same all the way
// down, so it is worked out as one line of pixels, and that line is stretched. A second line, for
// the top and the bottom, leaves out the corners of wide boxes.

import { html } from './dom.js';

const ROUNDED_WIDTH = 6;

export class Bands {
  constructor() {
    this.canvas = html('canvas');
    this.context = /** @type {CanvasRenderingContext2D} */ (
      this.canvas.getContext('2d', { willReadFrequently: true })
    );
    this.image = new ImageData(1, 1);
    this.pixels = new Uint32Array(1);
    /** The screen's pixels to one of ours. */
    this.scale = 1;
    /** One pixel, as bytes and as a number, whichever order the processor has. */
    this.bytes = new Uint8Array(4);
    this.word = new Uint32Array(this.bytes.buffer);
  }

  /**
   * @param {number} width in the screen's pixels
   * @param {number} rows
   * @param {number} scale
   */
  begin(width, rows, scale) {
    this.scale = scale;
    if (this.image.width === width && this.image.height >= 2 * rows) {
      this.pixels.fill(0);
      return;
    }
    this.image = new ImageData(Math.max(1, width), Math.max(1, 2 * rows));
    this.pixels = new Uint32Array(this.image.data.buffer);
    this.canvas.width = this.image.width;
    this.canvas.height = this.image.height;
  }

  /**
   * @param {number} color
   * @param {number} alpha from 0 to 255
   */
  pixelOf(color, alpha) {
    const { bytes } = this;
    bytes[0] = color >> 16;
    bytes[1] = color >> 8;
    bytes[2] = color;
    bytes[3] = alpha;
    return this.word[0];
  }

  /**
   * @param {number} row
   * @param {number} x
   * @param {number} width
   * @param {number} color
   */
  add(row, x, width, color) {
    const { pixels, scale, image } = this;
    const middle = 2 * row * image.width;
    const edge = middle + image.width;
    const left = x * scale;
    const right = Math.min(image.width, (x + width) * scale);
    if (width > ROUNDED_WIDTH - 1) {
      const pixel = this.pixelOf(color, 255);
      const corner = Math.max(1, Math.floor(scale));
      pixels.fill(pixel, middle + Math.round(left), middle + Math.round(right));
      pixels.fill(pixel, edge + Math.round(left) + corner, edge + Math.round(right) - corner);
      return;
    }
    // A thin box covers parts of pixels, which it may share with its neighbours.
    for (let at = Math.floor(left); at < right; at++) {
      const cover = 255 * (Math.min(right, at + 1) - Math.max(left, at));
      const covered = image.data[4 * (middle + at) + 3];
      if (cover >= covered) pixels[middle + at] = this.pixelOf(color, 0);
      image.data[4 * (middle + at) + 3] = cover + covered;
      pixels[edge + at] = pixels[middle + at];
    }
  }

  /**
   * @param {CanvasRenderingContext2D} target
   * @param {number[]} tops of the rows
   * @param {number} height of a box
   */
  paint(target, tops, height) {
    const { canvas, scale } = this;
    const { width } = canvas;
    this.context.putImageData(this.image, 0, 0);
    target.save();
    target.resetTransform();
    target.imageSmoothingEnabled = false;
    tops.forEach((y, row) => {
      // On a screen that is scaled by 125%, say, the gaps between rows would be smeared.
      const top = Math.round(y * scale);
      const tall = Math.max(1, Math.round((y + height) * scale) - top);
      const corner = height > 4 ? Math.max(1, Math.floor(scale)) : 0;
      target.drawImage(canvas, 0, 2 * row, width, 1, 0, top + corner, width, tall - 2 * corner);
      for (const at of corner ? [top, top + tall - corner] : []) {
        target.drawImage(canvas, 0, 2 * row + 1, width, 1, 0, at, width, corner);
      }
    });
    target.restore();
  }
}
