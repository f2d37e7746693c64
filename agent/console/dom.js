// Builds elements. Text only ever becomes text nodes, so nothing from a source can be markup.

/**
 * @typedef {Node | string | number | false | null | undefined} Leaf
 * @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes
 */

/** @param {Child[]} children */
function nodes(children) {
  const leaves = /** @type {Leaf[]} */ (children.flat(2));
  return leaves.flatMap((leaf) => {
    if (leaf instanceof Node) return [leaf];
    return leaf || leaf === 0 ? [new Text(String(leaf))] : [];
  });
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * A function under `onclick` and the like is a listener; false and null leave an attribute out.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} name The class. @param {Child[]} children */
export const div = (name, ...children) => h("div", { class: name || null }, ...children);

/** @param {string} name The class. @param {Child[]} children */
export const span = (name, ...children) => h("span", { class: name || null }, ...children);

/**
 * Runs a redraw, and gives the focus to the new element that has the old one's `data-id`.
 * @param {Element} within
 * @param {() => void} redraw
 */
export function keepingFocus(within, redraw) {
  const focused = document.activeElement;
  const id = within.contains(focused) && focused?.getAttribute("data-id");
  redraw();
  const heir = id && !focused?.isConnected && within.querySelector(`[data-id="${CSS.escape(id)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  keepingFocus(element, () => element.replaceChildren(...nodes(children)));
}

/**
 * Like `fill`, but leaves the element alone if it would look the same, so that polling disturbs
 * neither a click nor selected text. The children's listeners must not depend on anything unseen.
 * @param {Element} element
 * @param {Child[]} children
 */
export function refresh(element, ...children) {
  const next = nodes(children);
  const isSame = (/** @type {Node} */ node, /** @type {number} */ index) =>
    node.isEqualNode(element.childNodes[index]);
  if (next.length !== element.childNodes.length || !next.every(isSame)) fill(element, next);
}

const ICONS = {
  syncs: "M2.5 7a5.6 5.6 0 0 1 10-2.4M13.5 9a5.6 5.6 0 0 1-10 2.4M13 2v3h-3M3 14v-3h3",
  explore: "M7 12A5 5 0 1 0 7 2a5 5 0 0 0 0 10M10.7 10.7 14 14",
  webhooks: "M9 1.5 3 9h4.5L7 14.5 13 7H8.5z",
  sources: "M2.5 2.5h11V7h-11zM2.5 9h11v4.5h-11zM5 4.75h.1M5 11.25h.1",
  play: "M5 3l8 5-8 5z",
  pause: "M5.5 3.5v9M10.5 3.5v9",
  resume: "M3.5 3.5v9M7 3.5 13 8l-6 4.5z",
  stop: "M4 4h8v8H4z",
  plus: "M8 3v10M3 8h10",
  close: "M4 4l8 8M12 4l-8 8",
  edit: "M10.5 2.5l3 3-8 8h-3v-3z",
  check: "M3 8.5 6.5 12 13 4.5",
  download: "M8 2v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  theme: "M13.5 9.5a6 6 0 1 1-7-7 4.8 4.8 0 0 0 7 7",
  leave: "M6 2.5H2.5v11H6M10.5 5l3 3-3 3M13 8H6",
  expand: "M2 8h5M7 8l6-4.5M7 8l6 4.5M7 8h6",
};

/** @typedef {keyof typeof ICONS} Icon */

/** @param {Icon} name */
export function icon(name) {
  const shape = svg("path", { d: ICONS[name] });
  return svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, shape);
}
