// A text box with a list of suggestions.

import { latest, pause, problemOf } from "./api.js";
import { div, fill, h, span } from "./dom.js";
import { input } from "./widgets.js";

/** @typedef {{name: string, description: string | null}} Suggestion */

let lists = 0;

/**
 * @param {string} value
 * @param {(value: string) => void} change
 * @param {(typed: string, signal: AbortSignal) => Promise<Suggestion[]>} find
 * @param {{signal: AbortSignal, several?: boolean, placeholder?: string}} options
 *   With `several`, the names have commas between them and the last is completed.
 */
export function suggest(value, change, find, { signal, several, placeholder }) {
  const next = latest(signal);
  const list = h("div", { class: "suggestions", role: "listbox", id: `list-${++lists}` });
  /** @type {Suggestion[]} */
  let shown = [];
  let active = -1;
  const settled = () => (several ? box.value.replace(/[^,]*$/, "") : "");

  /** @param {Suggestion[]} found */
  function show(found, index = -1, note = "") {
    [shown, active] = [found, index];
    const options = found.map((each, position) =>
      h(
        "div",
        {
          role: "option",
          id: `${list.id}-${position}`,
          "aria-selected": String(position === active),
          onmousedown: (event) => {
            event.preventDefault();
            take(each);
          },
        },
        span("mono", each.name),
        span("muted cut", each.description),
      ),
    );
    fill(list, options, note && div("muted", note));
    box.ariaExpanded = String(found.length > 0);
    box.setAttribute("aria-activedescendant", options[active]?.id ?? "");
    options[active]?.scrollIntoView({ block: "nearest" });
  }

  function close() {
    next();
    show([]);
  }

  /** @param {Suggestion} chosen */
  function take({ name }) {
    box.value = settled() + name;
    close();
    change(box.value);
  }

  async function open() {
    const own = next();
    try {
      await pause(60, own);
      const found = await find(box.value.slice(settled().length).trim(), own);
      if (!own.aborted) show(found);
    } catch (error) {
      if (!own.aborted) show([], -1, `No suggestions: ${problemOf(error).error}`);
    }
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key === "Escape") close();
    else if (event.key === "Enter" && shown[active]) take(shown[active]);
    else if (event.key === "ArrowDown" && !shown.length) open();
    else if (event.key === "ArrowDown") show(shown, (active + 1) % shown.length);
    else if (event.key === "ArrowUp") show(shown, (active > 0 ? active : shown.length) - 1);
    else return;
    event.preventDefault();
  }

  const typed = (/** @type {string} */ text) => {
    change(text);
    open();
  };
  const role = { role: "combobox", "aria-controls": list.id, "aria-expanded": "false" };
  const listeners = { onkeydown, onclick: open, onblur: close };
  const box = input(value, typed, { class: "mono", placeholder, ...role, ...listeners });
  return div("suggest", box, list);
}
