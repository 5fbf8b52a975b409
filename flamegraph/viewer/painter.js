// Draws boxes on a canvas, as flamegraph/picture/picture.c draws them in the still picture.

import { ticksOf } from './axis.js';
import { Bands } from './bands.js';
import { frameColor, hex, isDark, mix } from './colors.js';
import { fitCanvas } from './dom.js';
import { clip, shorten } from './label.js';
import { isCut } from './scene.js';

export const MARGIN = 16;
export const AXIS_HEIGHT = 20;
const LABEL_INSET = 3;
const COLUMNS_FOR_FIGURE = 20;
/** How far each kind of box is faded into the paper. */
const Fading = { NONE: 0, CROWD: 0.5, CALLER: 0.55, UNMARKED: 0.7 };

/** @typedef {import('./layout.js').Box} Box */
/**
 * Most boxes are too thin for a label, so the inks are worked out when one is written.
 * @typedef {{color: number, fading: number, inks: string[] | null}} Style
 */

/**
 * For the name and for the figure.
 * @param {Style} style
 */
function inksOf(style) {
  if (!style.inks) {
    const { color, fading } = style;
    const ink = mix(isDark(color) ? 0xf2f4f7 : 0x1d2129, color, fading * 0.6);
    style.inks = [hex(ink), hex(mix(ink, color, 0.3))];
  }
  return style.inks;
}

/**
 * It leaves a gap before the next box, but a match always shows.
 * @param {Box} box
 */
function drawnWidth({ width, marked }) {
  return Math.max(width - Math.min(1, width / 5), marked ? 1 : 0);
}

export class Painter {
  /**
   * @param {import('./session.js').Session} session
   * @param {import('./theme.js').Theme} theme
   * @param {HTMLCanvasElement} canvas
   */
  constructor(session, theme, canvas) {
    this.session = session;
    this.theme = theme;
    this.canvas = canvas;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
    /** @type {Map<number, Style>} */
    this.styles = new Map();
    this.stylesPaper = -1;
    this.bands = new Bands();
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  begin(width, height) {
    const { canvas, context, theme } = this;
    fitCanvas(canvas, width, height);
    const { fontSize, fonts } = this.session.settings;
    context.textAlign = 'left';
    context.font = `${fontSize}px monospace`;
    context.font = `${fontSize}px ${fonts}`;
    if (this.stylesPaper !== theme.paper) this.styles.clear();
    this.stylesPaper = theme.paper;
  }

  /**
   * @param {number} color
   * @param {number} fading
   */
  styleOf(color, fading) {
    const key = color + Math.round(fading * 100) * 0x1000000;
    let style = this.styles.get(key);
    if (!style) {
      style = { color: mix(this.theme.adapt(color), this.theme.paper, fading), fading, inks: null };
      this.styles.set(key, style);
    }
    return style;
  }

  /**
   * @param {Box} box
   * @param {import('./layout.js').Viewport} viewport
   */
  boxStyle(box, { marks, zoom, width }) {
    const { settings, profile } = this.session;
    if (box.marked && marks?.recolors) return this.styleOf(settings.searchColor, Fading.NONE);
    const color = frameColor(settings, profile.names, box, box.width / width);
    if (marks) return this.styleOf(color, box.marked ? Fading.NONE : Fading.UNMARKED);
    if (box.crowd || isCut(box)) return this.styleOf(color, Fading.CROWD);
    const isCaller = zoom?.part === box.part && box.node < zoom.node;
    return this.styleOf(color, isCaller ? Fading.CALLER : Fading.NONE);
  }

  /**
   * The name and the figure that a box has room for.
   * @param {Box} box
   */
  labelsOf(box) {
    const { session } = this;
    const { fontSize, fontWidth, truncateRight } = session.settings;
    const columns = Math.floor((box.width - 2 * LABEL_INSET + 1) / (fontSize * fontWidth));
    if (columns < 1 || box.crowd) return [];
    const fit = truncateRight ? clip : shorten;
    const figure = columns < COLUMNS_FOR_FIGURE ? '' : session.view.readings.label(box);
    const name = session.view.nameOf(box);
    const beside = figure && figure.length < columns >> 1 && fit(name, columns - figure.length - 1);
    // The name matters more than the figure.
    return beside && !beside.endsWith('\u2026') ? [beside, figure] : [fit(name, columns)];
  }

  /**
   * @param {import('./layout.js').Layout} layout
   * @param {number} firstRow
   * @param {number[]} tops of that row and the others that are in view
   * @param {number} height
   */
  paintBoxes({ boxes, viewport }, firstRow, tops, height) {
    const { bands, context } = this;
    const { strokeColor, fontSize } = this.session.settings;
    const seen = boxes.filter(({ row }) => row >= firstRow && row < firstRow + tops.length);
    bands.begin(this.canvas.width, tops.length, devicePixelRatio);
    for (const box of seen) {
      const { color } = this.boxStyle(box, viewport);
      bands.add(box.row - firstRow, MARGIN + box.x, drawnWidth(box), color);
    }
    bands.paint(context, tops, height);
    for (const box of seen) {
      const y = tops[box.row - firstRow];
      if (strokeColor >= 0) this.outline(box, y, height, hex(strokeColor), 0.5);
      if (height >= 0.8 * fontSize && box.width > 2 * LABEL_INSET) {
        this.paintLabels(box, y + Math.round(height / 2 + 0.35 * fontSize), viewport);
      }
    }
  }

  /**
   * @param {Box} box
   * @param {number} baseline
   * @param {import('./layout.js').Viewport} viewport
   */
  paintLabels(box, baseline, viewport) {
    const { context } = this;
    const [name, figure] = this.labelsOf(box);
    if (!name) return;
    const [ink, faintInk] = inksOf(this.boxStyle(box, viewport));
    const [x, width] = [MARGIN + box.x, drawnWidth(box)];
    context.fillStyle = ink;
    context.fillText(name, Math.round(x) + LABEL_INSET, baseline, width - LABEL_INSET);
    if (!figure) return;
    context.fillStyle = faintInk;
    context.textAlign = 'right';
    context.fillText(figure, x + width - LABEL_INSET, baseline);
    context.textAlign = 'left';
  }

  /**
   * @param {Box} box
   * @param {number} y
   * @param {number} height
   * @param {string} color
   * @param {number} thickness
   */
  outline(box, y, height, color, thickness) {
    this.context.strokeStyle = color;
    this.context.lineWidth = thickness;
    this.context.strokeRect(MARGIN + box.x, y, Math.max(1, box.width - 1), height);
  }

  /** @param {number} fading */
  ink(fading) {
    return hex(mix(this.theme.dark ? 0xf2f4f7 : 0x1d2129, this.theme.paper, fading));
  }

  /** @param {import('./layout.js').Viewport} viewport */
  ticks({ low, high, width }) {
    const ticks = ticksOf(this.session.profile, low, high, width);
    return ticks.map(({ x, label }) => ({ x: MARGIN + x, label }));
  }

  /**
   * @param {import('./layout.js').Viewport} viewport
   * @param {number} height
   */
  paintGrid(viewport, height) {
    this.context.fillStyle = this.ink(0.91);
    for (const { x } of this.ticks(viewport)) this.context.fillRect(x, 0, 1, height);
  }

  beginCaptions() {
    this.context.font = '11px system-ui, sans-serif';
    this.context.textAlign = 'left';
    this.context.fillStyle = this.ink(0.35);
  }

  /**
   * Sets the vanished stacks apart, since their root may be out of view.
   * @param {import('./layout.js').Viewport} viewport
   * @param {number} height
   */
  paintDivider({ low, high, width }, height) {
    const { divider, parts } = this.session.view.scene;
    if (!divider || divider <= low || divider >= high) return;
    const x = Math.round(MARGIN + ((divider - low) * width) / (high - low));
    const fitsRight = MARGIN + width - x > 70;
    this.context.clearRect(0, 0, width + 2 * MARGIN, AXIS_HEIGHT);
    this.context.fillStyle = this.ink(0.7);
    this.context.fillRect(x, 0, 1, height);
    this.beginCaptions();
    this.context.textAlign = fitsRight ? 'left' : 'right';
    const { label } = parts[1];
    this.context.fillText(fitsRight ? label : `${label} \u2192`, x + (fitsRight ? 6 : -5), 14);
  }

  /** @param {import('./layout.js').Viewport} viewport */
  paintAxis(viewport) {
    const { context } = this;
    context.clearRect(0, 0, viewport.width + 2 * MARGIN, AXIS_HEIGHT);
    this.paintGrid(viewport, AXIS_HEIGHT);
    this.beginCaptions();
    for (const { x, label } of this.ticks(viewport)) {
      const fits = x + context.measureText(label).width < viewport.width + MARGIN;
      if (fits) context.fillText(label, x + 5, 14);
    }
  }
}
