// Every sync and stream, with what needs attention first.

import { at, get, poll, problemOf } from "./api.js";
import { div, fill, h, keepingFocus, refresh, span } from "./dom.js";
import { count, distance, number, relative } from "./format.js";
import { chart, concern, controls, plannedText, stateBadge } from "./sync-parts.js";
import { empty, header, linkButton, loading, notice, prose, searchBox } from "./widgets.js";

/** @import {Sync, View} from "./types.js" */

/** @type {Record<string, (sync: Sync) => boolean>} */
const GROUPS = {
  All: () => true,
  "Need attention": (sync) => concern(sync) !== null,
  Running: (sync) => sync.state === "running",
  Paused: (sync) => sync.paused !== null,
};
const HEADS = ["Sync", "State", "Last success", "Rows", "Recent runs", "Next run", "Actions"];
/** More than a screen holds; the rest follow once these are painted. */
const FIRST_ROWS = 30;

/** @param {Sync} sync */
const urgency = (sync) => (concern(sync) ? (sync.error ? 0 : 1) : 2);

/** @param {Sync} sync @param {() => void} changed */
function row(sync, changed) {
  const { name, progress, state } = sync;
  const [problem, page] = [concern(sync), at`#/syncs/${name}`];
  const read = progress.reduce((sum, each) => sum + each.rows, 0);
  const [label, href] =
    state === "broken"
      ? ["Edit the file", at`#/edit/${name}`]
      : sync.error
        ? ["See the log", page]
        : [state === "pending_review" && "Review them", `${page}/review`];
  return h(
    "tr",
    { class: problem && (sync.error ? "bad" : "warn") },
    h(
      "td",
      { class: "cut" },
      h("a", { href: page, class: "name", "data-id": `open ${name}` }, name),
      span("muted", [sync.source, sync.object].filter(Boolean).join(" · ")),
    ),
    h("td", {}, stateBadge(sync)),
    h("td", {}, relative(sync.last_success)),
    h(
      "td",
      { class: "number" },
      read && !sync.stream ? span("live", `${number(read)} read`) : number(sync.total_rows),
    ),
    h("td", {}, chart(sync.runs)),
    h("td", { class: "muted" }, sync.next_run ? relative(sync.next_run) : plannedText(sync)),
    h("td", { class: "actions" }, controls(sync, changed, true)),
    problem &&
      h(
        "td",
        { class: "concern" },
        div("cause", prose(problem.error)),
        div("remedy", prose(problem.remedy ?? ""), " ", label && h("a", { href }, label)),
      ),
  );
}

/** @param {View} view */
export function overview({ root, signal }) {
  /** @type {Sync[]} */
  let syncs = [];
  /** @type {Map<string, {look: string, element: HTMLElement}>} */
  const drawn = new Map();
  let [group, text] = ["All", ""];
  const [summary, trouble, chips, rest] = [span("", "\u00a0"), div(""), div("chips"), div("")];
  const body = h("tbody");
  const heads = HEADS.map((head) => h("th", { class: head === "Rows" && "number" }, head));
  const list = h("table", { class: "sync-list" }, h("thead", {}, h("tr", {}, heads)), body);

  /** Only rows that look different are made again. @param {Sync} sync */
  function rowOf(sync) {
    const look = JSON.stringify([sync, distance(sync.last_success), distance(sync.next_run)]);
    const known = drawn.get(sync.name);
    if (known?.look === look) return known.element;
    const element = row(sync, () => pollNow());
    drawn.set(sync.name, { look, element });
    return element;
  }

  function draw(limit = Infinity) {
    const matches = (/** @type {Sync} */ sync) =>
      GROUPS[group](sync) &&
      `${sync.name} ${sync.source} ${sync.object}`.toLowerCase().includes(text);
    const rows = syncs.filter(matches).slice(0, limit).map(rowOf);
    keepingFocus(body, () => {
      const wanted = new Set(rows);
      for (const old of [...body.rows]) if (!wanted.has(old)) old.remove();
      let next = body.firstElementChild;
      for (const element of rows) {
        if (element === next) next = next.nextElementSibling;
        else body.insertBefore(element, next);
      }
    });
    const chip = (/** @type {string} */ name) => {
      const onclick = () => {
        group = name;
        draw();
      };
      const attributes = { "aria-pressed": String(name === group), "data-id": name, onclick };
      return h("button", attributes, name, span("", syncs.filter(GROUPS[name]).length));
    };
    refresh(chips, Object.keys(GROUPS).map(chip));
    const total = syncs.reduce((sum, sync) => sum + (sync.total_rows ?? 0), 0);
    refresh(summary, `${count(syncs.length, "sync")} holding ${count(total, "row")}`);
    const start = linkButton("Explore a source", "#/explore", "explore", "primary");
    const none = syncs.length
      ? empty("No sync matches", "Change the search or the filter.")
      : empty("No syncs yet", "Pick tables in the explorer, or add a file to `syncs/`.", start);
    refresh(rest, !rows.length && none);
  }

  const search = searchBox("Find a sync", (typed) => {
    text = typed.trim().toLowerCase();
    draw();
  });
  fill(rest, loading());
  fill(
    root,
    header("Syncs", summary, linkButton("New sync", "#/edit", "plus", "primary")),
    trouble,
    div("card", div("toolbar", chips, search), list, rest),
  );
  const pollNow = poll(
    signal,
    async () => {
      syncs = await get("syncs", {}, signal);
      syncs.sort((a, b) => urgency(a) - urgency(b));
      fill(trouble);
      if (!drawn.size) {
        draw(FIRST_ROWS);
        await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      }
      draw();
      return syncs.some((sync) => sync.state === "running" && !sync.stream) ? 1000 : 3000;
    },
    (error) => {
      refresh(trouble, notice(problemOf(error)));
      if (!syncs.length) fill(rest);
    },
  );
}
