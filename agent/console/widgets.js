// The parts that all pages are made of.

import { problemOf } from "./api.js";
import { div, fill, h, icon, span } from "./dom.js";
import { capital } from "./format.js";

/** @import {Attributes, Child, Icon} from "./dom.js" */
/** @import {Problem} from "./types.js" */

const TONES = Object.entries({
  good: "ok repaired create",
  busy: "running update replayed",
  warn: "retrying stale pending_review different unknown conflict",
  bad: "failed broken refused not_sent invalid unauthorized delete",
});
/** @type {Record<string, string>} */
const LABELS = { ok: "OK", pending_review: "In review", broken: "Broken file" };

/** @param {string} state */
export const toneOf = (state) =>
  TONES.find(([, states]) => states.split(" ").includes(state))?.[0] ?? "idle";

/** @param {string} state */
export const badge = (state, label = LABELS[state] ?? capital(state.replaceAll("_", " "))) =>
  span(`badge ${toneOf(state)}`, label);

/**
 * While its action runs it takes no second press; a failure becomes a toast.
 * @param {string} label
 * @param {() => unknown} action
 * @param {{icon?: Icon, kind?: string, bare?: boolean, id?: string, disabled?: boolean}} options
 *   With `bare`, only the icon shows.
 */
export function button(label, action, options = {}) {
  const onclick = async () => {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(problemOf(error));
    }
    element.ariaBusy = null;
  };
  const hidden = options.bare ? label : null;
  const element = h(
    "button",
    {
      type: "button",
      class: `button ${options.kind ?? ""} ${options.bare ? "bare" : ""}`,
      "data-id": options.id ?? label,
      "aria-label": hidden,
      title: hidden,
      disabled: options.disabled,
      onclick,
    },
    options.icon && icon(options.icon),
    !options.bare && label,
  );
  return element;
}

/** @param {string} label @param {string} href @param {Icon} [picture] */
export const linkButton = (label, href, picture, kind = "") =>
  h("a", { class: `button ${kind}`, href, "data-id": label }, picture && icon(picture), label);

/** The agent's messages mark names with backticks. @param {string} text */
export const prose = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", {}, part) : part));

/** @param {Problem} problem @param {Child[]} actions */
export const notice = ({ error, remedy }, tone = "bad", ...actions) =>
  h(
    "div",
    { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" },
    div("grow", div("cause", prose(error)), remedy && div("remedy", prose(remedy))),
    ...actions,
  );

/** @param {string | Problem} message Text is a success. */
export function toast(message) {
  const isGood = typeof message === "string";
  const close = button("Dismiss", () => element.remove(), { icon: "close", bare: true });
  const element = isGood ? notice({ error: message }, "good") : notice(message, "bad", close);
  document.querySelector(".toasts")?.replaceChildren(element);
  setTimeout(() => element.remove(), isGood ? 4000 : 15000);
}

/** @param {string} title @param {string} text @param {Child[]} actions */
export const empty = (title, text, ...actions) =>
  div("empty", h("h3", {}, title), h("p", {}, prose(text)), div("row", ...actions));

export const loading = (text = "Loading…") => h("div", { class: "loading", role: "status" }, text);

/**
 * Shows that it is loading, then what `draw` returns, or the error with a way to try again.
 * @param {Element} element
 * @param {AbortSignal} signal
 * @param {() => Promise<Child>} draw
 * @param {Child} [meanwhile] With null, what is there stays.
 */
export async function load(element, signal, draw, meanwhile = loading()) {
  if (meanwhile) fill(element, meanwhile);
  try {
    const content = await draw();
    if (!signal.aborted) fill(element, content);
  } catch (error) {
    const again = button("Try again", () => load(element, signal, draw));
    if (!signal.aborted) fill(element, notice(problemOf(error), "bad", again));
  }
}

/** @param {Child} title @param {Child} subtitle @param {Child[]} actions */
export const header = (title, subtitle, ...actions) =>
  h(
    "header",
    { class: "page-header" },
    div("grow", h("h1", {}, title), subtitle && div("muted", subtitle)),
    div("row", ...actions),
  );

/** @param {Child} title @param {Child} content @param {Child[]} actions */
export const card = (title, content, ...actions) =>
  h("section", { class: "card" }, h("header", {}, h("h2", {}, title), ...actions), content);

/** @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

/** @param {[string, Child][]} pairs */
export const figures = (pairs) =>
  h(
    "dl",
    { class: "figures" },
    pairs.map(([name, value]) => div("", h("dt", {}, name), h("dd", {}, value))),
  );

/** @param {unknown} value */
export const json = (value) => h("pre", { class: "code" }, JSON.stringify(value, null, 2));

/**
 * @param {string[]} heads One that starts with `#` heads numbers.
 * @param {Child[][]} rows
 */
export function table(heads, rows) {
  const kind = (/** @type {number} */ index) => heads[index].startsWith("#") && "number";
  const head = heads.map((text, index) => h("th", { class: kind(index) }, text.replace("#", "")));
  const body = rows.map((cells) =>
    h(
      "tr",
      {},
      cells.map((cell, index) => h("td", { class: kind(index) }, cell)),
    ),
  );
  return h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
}

/**
 * @param {string} label
 * @param {string[]} names
 * @param {string} current
 * @param {(name: string) => void} choose
 */
export function tabs(label, names, current, choose) {
  const mark = (/** @type {string} */ chosen) =>
    all.forEach((tab, index) => {
      tab.ariaSelected = String(names[index] === chosen);
      tab.tabIndex = names[index] === chosen ? 0 : -1;
    });
  const all = names.map((name, index) => {
    const onclick = () => {
      mark(name);
      choose(name);
    };
    const onkeydown = (/** @type {KeyboardEvent} */ { key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      const next = step && all.at((index + step) % all.length);
      if (!next) return;
      next.focus();
      next.click();
    };
    return h("button", { type: "button", role: "tab", "data-id": name, onclick, onkeydown }, name);
  });
  mark(current);
  return h("div", { class: "tabs", role: "tablist", "aria-label": label }, all);
}

/**
 * @param {(string | [string, string])[]} options Values, or values with their labels.
 * @param {string} value
 * @param {(value: string) => void} change
 * @param {Attributes} attributes
 */
export function select(options, value, change, attributes = {}) {
  const pairs = options.map((option) => (Array.isArray(option) ? option : [option, option]));
  const known = pairs.find(([own]) => own.toLowerCase() === value.toLowerCase());
  const all = known ? pairs : [...pairs, [value, value]];
  /** @type {HTMLSelectElement} */
  const element = h(
    "select",
    { ...attributes, onchange: () => change(element.value) },
    all.map(([own, label]) => h("option", { value: own }, label)),
  );
  element.value = known?.[0] ?? value;
  return element;
}

/** @param {string} value @param {(value: string) => void} change @param {Attributes} attributes */
export function input(value, change, attributes = {}) {
  const plain = { value, spellcheck: "false", autocomplete: "off" };
  /** @type {HTMLInputElement} */
  const element = h("input", { ...plain, ...attributes, oninput: () => change(element.value) });
  return element;
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => void} change */
export function checkbox(label, checked, change) {
  const named = { type: "checkbox", "aria-label": label, "data-id": label, checked };
  /** @type {HTMLInputElement} */
  const element = h("input", { ...named, onchange: () => change(element.checked) });
  return element;
}

/** The box that the `/` key leads to. @param {string} label @param {(value: string) => void} change */
export const searchBox = (label, change) =>
  input("", change, { type: "search", placeholder: label, "aria-label": label, maxlength: 60 });

let fields = 0;

/** @param {string} label @param {HTMLElement} control @param {Child[]} below */
export function field(label, control, ...below) {
  const target = control.querySelector("input") ?? control;
  target.id = `field-${++fields}`;
  return div("field", h("label", { for: target.id }, label), control, ...below);
}

/** @param {string} title @param {Child[]} content */
export function dialog(title, ...content) {
  const onclose = () => element.remove();
  /** @type {HTMLDialogElement} */
  const element = h("dialog", { "aria-label": title, onclose }, h("h2", {}, title), ...content);
  document.body.append(element);
  element.showModal();
  return element;
}

/** @param {string} title @param {string} text @param {string} verb @returns {Promise<boolean>} */
export function confirmed(title, text, verb) {
  const element = dialog(
    title,
    h("p", {}, prose(text)),
    div(
      "row end",
      button("Cancel", () => element.close()),
      button(verb, () => element.close("yes"), { kind: "primary" }),
    ),
  );
  return new Promise((resolve) => {
    element.addEventListener("close", () => resolve(element.returnValue === "yes"));
  });
}
