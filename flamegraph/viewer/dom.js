// Makes the HTML that surrounds the graph. Text only ever enters the page as text nodes.

const XHTML = 'http://www.w3.org/1999/xhtml';
export const SVG = 'http://www.w3.org/2000/svg';

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} attributes
 * @param {(Node | string)[]} children
 */
export function html(tag, attributes = {}, ...children) {
  const element = /** @type {HTMLElementTagNameMap[Tag]} */ (document.createElementNS(XHTML, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * @param {Record<string, string>} attributes
 * @param {() => void} action
 * @param {(Node | string)[]} children
 */
export function button(attributes, action, ...children) {
  const element = html('button', { type: 'button', ...attributes }, ...children);
  element.addEventListener('click', (event) => {
    // After a click with the pointer, Enter and the arrows should go back to the graph.
    if (event.detail) element.blur();
    action();
  });
  return element;
}

/** @param {string} path strokes within 16 by 16 */
export function icon(path) {
  const picture = document.createElementNS(SVG, 'svg');
  picture.setAttribute('viewBox', '0 0 16 16');
  picture.setAttribute('class', 'icon');
  picture.appendChild(document.createElementNS(SVG, 'path')).setAttribute('d', path);
  return picture;
}

/**
 * @param {HTMLElement} element
 * @param {boolean} pressed
 */
export function setPressed(element, pressed) {
  const value = String(pressed);
  if (element.getAttribute('aria-pressed') !== value) element.setAttribute('aria-pressed', value);
}

/**
 * Gives a canvas as many pixels as the screen has for it, and clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function fitCanvas(canvas, width, height) {
  const scale = devicePixelRatio;
  const [across, down] = [width, height].map((length) => Math.round(length * scale));
  if (canvas.width !== across || canvas.height !== down) {
    canvas.width = across;
    canvas.height = down;
  }
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  context.setTransform(scale, 0, 0, scale, 0, 0);
  context.clearRect(0, 0, width, height);
  return context;
}

/** @param {string} text */
export async function copyText(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Pages served over plain HTTP have only the older way.
    document.addEventListener(
      'copy',
      (event) => {
        event.clipboardData?.setData('text/plain', text);
        event.preventDefault();
      },
      { once: true },
    );
    return document.execCommand('copy');
  }
}
