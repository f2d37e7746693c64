// Tables, and the foreign keys between them.

import { div, fill, h, span, svg } from "./dom.js";
import { keysFor, preview } from "./objects.js";
import { button, checkbox, empty, notice, select, table } from "./widgets.js";

/** @import {Place} from "./objects.js" */

/**
 * @typedef {{from: string, to: string, field: string, cardinality: string}} Link
 * @typedef {object} Host What the graph needs from the explorer.
 * @property {Place} place
 * @property {AbortSignal} signal
 * @property {(name: string) => Promise<string>} describe
 * @property {(name: string) => boolean} isPicked
 * @property {(names: string[], isPicked: boolean) => void} pick
 * @property {(name: string) => void} open
 */

/** In pixels, as in the style sheet. */
const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN] = [190, 52, 52, 22, 20];
const SMALLEST_ZOOM = 0.7;
const MAX_TABLES = 120;
const MAX_LINKS = 1000;

/**
 * The foreign keys that lead from or to these tables, from the dictionary's own list.
 * @param {Host} host
 * @param {"TABNAME" | "CHECKTABLE"} side
 * @param {string[]} names
 */
async function readLinks({ place, signal }, side, names) {
  const quoted = names.map((name) => `'${name.replaceAll("'", "''")}'`);
  // Nearly every table refers to the clients, in T000.
  const filter = `${side}=${quoted.join(",")};AS4LOCAL=A;CHECKTABLE!='*',T000`;
  const keys = { ...keysFor({ ...place, type: "table" }, "DD08L"), filter };
  const { rows } = await preview(keys, { limit: MAX_LINKS }, signal);
  return (rows ?? []).map((row) => ({
    from: String(row.TABNAME),
    to: String(row.CHECKTABLE),
    field: String(row.FIELDNAME),
    cardinality: row.CARD ? `${row.CARD}:${row.CARDLEFT}` : "",
  }));
}

/**
 * Each table stands to the right of all that refer to it, as far as circles allow.
 * @param {string[]} names
 * @param {Link[]} links
 */
function layOut(names, links) {
  /** @type {Map<string, number>} */
  const ranks = new Map();
  const referrers = (/** @type {string} */ name) =>
    links.filter((it) => it.to === name).map((it) => it.from);
  /** @param {string} name @returns {number} */
  function rank(name) {
    if (!ranks.has(name)) {
      ranks.set(name, -1);
      ranks.set(name, 1 + Math.max(-1, ...referrers(name).map(rank)));
    }
    return ranks.get(name) ?? 0;
  }
  /** @type {Map<string, {x: number, y: number}>} */
  const places = new Map();
  /** @type {Set<string>} */
  const taken = new Set();
  for (const name of names.toSorted((a, b) => rank(a) - rank(b))) {
    // A link that passes over a column keeps its own line free there.
    const column = rank(name);
    const nearest = Math.min(column, ...referrers(name).map(rank));
    const columns = Array.from(
      { length: Math.max(1, column - nearest) },
      (_, step) => column - step,
    );
    let line = 0;
    while (columns.some((each) => taken.has(`${each} ${line}`))) line++;
    columns.forEach((each) => taken.add(`${each} ${line}`));
    places.set(name, { x: MARGIN + column * (WIDTH + GAP_X), y: MARGIN + line * (HEIGHT + GAP_Y) });
  }
  return places;
}

/** @param {{x: number, y: number}} from @param {{x: number, y: number}} to */
function arrow(from, to) {
  const [x, y, endX, endY] = [from.x + WIDTH, from.y + HEIGHT / 2, to.x - 1, to.y + HEIGHT / 2];
  const bend = to.x > from.x ? x + GAP_X - 8 : endX;
  const curve = `C${x + GAP_X / 2} ${y} ${bend - GAP_X / 2} ${endY} ${bend} ${endY}`;
  return `M${x} ${y}${curve}H${endX}m-6 -4l6 4l-6 4`;
}

/** @param {Host} host */
export function graph(host) {
  /** The tables shown, with their descriptions. @type {Map<string, string>} */
  const tables = new Map();
  /** @type {Map<string, Link>} */
  const links = new Map();
  const [canvas, note, tools, keys] = [div("graph"), div(""), div("toolbar"), div("keys")];
  let depth = "1";

  /** @param {string[]} names */
  async function include(names) {
    const fresh = [...new Set(names)].filter((name) => !tables.has(name));
    const fitting = fresh.slice(0, MAX_TABLES - tables.size);
    const full = { error: `The graph holds ${MAX_TABLES} tables, so some are left out.` };
    if (fitting.length < fresh.length) fill(note, notice(full, "warn"));
    fitting.forEach((name) => tables.set(name, ""));
    draw();
    if (!fitting.length) return;
    const describe = async (/** @type {string} */ name) => {
      const description = await host.describe(name);
      if (tables.has(name)) tables.set(name, description);
    };
    await Promise.all([follow("TABNAME", fitting), ...fitting.map(describe)]);
    draw();
  }

  /** @param {"TABNAME" | "CHECKTABLE"} side @param {string[]} names */
  async function follow(side, names) {
    const found = await readLinks(host, side, names);
    const cut = { error: `Only the first ${MAX_LINKS} foreign keys were read.` };
    if (found.length === MAX_LINKS) fill(note, notice(cut, "warn"));
    found.forEach((link) => links.set(`${link.from} ${link.field}`, link));
    return found;
  }

  /** @param {string[]} names @param {number} levels */
  async function expand(names, levels) {
    for (let level = 0; level < levels && names.length; level++) {
      const reached = [...links.values()].filter((link) => names.includes(link.from));
      await include(reached.map((link) => link.to));
      names = reached.map((link) => link.to).filter((name) => tables.has(name));
    }
  }

  /** @param {string} name @param {{x: number, y: number}} place */
  function node(name, { x, y }) {
    const remove = () => {
      tables.delete(name);
      draw();
    };
    const referrers = async () =>
      include((await follow("CHECKTABLE", [name])).map((it) => it.from));
    const opens = { class: "link cut", "data-id": name, onclick: () => host.open(name) };
    const highlight = (/** @type {string} */ own) => () =>
      canvas.querySelectorAll("g").forEach(({ classList, dataset }) => {
        classList.toggle("near", dataset.from === own || dataset.to === own);
      });
    const element = h(
      "div",
      {
        class: "node",
        onmouseenter: highlight(name),
        onfocusin: highlight(name),
        onmouseleave: highlight(""),
      },
      div(
        "row",
        checkbox(`Select ${name} in the graph`, host.isPicked(name), (on) => host.pick([name], on)),
        h("button", opens, name),
        span("grow"),
        button(`Add tables that refer to ${name}`, referrers, {
          icon: "expand",
          bare: true,
          kind: "mirrored",
        }),
        button(`Add tables that ${name} refers to`, () => expand([name], 1), {
          icon: "expand",
          bare: true,
        }),
        button(`Remove ${name}`, remove, { icon: "close", bare: true }),
      ),
      div("muted cut", tables.get(name)),
    );
    Object.assign(element.style, { left: `${x}px`, top: `${y}px` });
    return element;
  }

  function draw() {
    tools.hidden = !tables.size;
    if (!tables.size) {
      fill(note);
      fill(keys);
      return fill(
        canvas,
        empty("An empty graph", "Add a table with its + to see its foreign keys."),
      );
    }
    const drawn = [...links.values()].filter(
      (it) => it.from !== it.to && tables.has(it.from) && tables.has(it.to),
    );
    const places = layOut([...tables.keys()], drawn);
    const edges = [...Map.groupBy(drawn, (link) => `${link.from} ${link.to}`).values()].map(
      (group) => {
        const { from, to } = group[0];
        const [start, end] = [places.get(from), places.get(to)];
        const text = group
          .map((link) => `${from}-${link.field} → ${to} ${link.cardinality}`)
          .join("\n");
        const path = start && end && svg("path", { d: arrow(start, end) });
        return svg("g", { "data-from": from, "data-to": to }, svg("title", {}, text), path);
      },
    );
    const width = Math.max(...[...places.values()].map(({ x }) => x)) + WIDTH + MARGIN;
    const height = Math.max(...[...places.values()].map(({ y }) => y)) + HEIGHT + MARGIN;
    const nodes = [...places].map(([name, place]) => node(name, place));
    const drawing = div("drawing", svg("svg", { class: "edges", width, height }, edges), nodes);
    drawing.style.zoom = String(
      Math.max(SMALLEST_ZOOM, Math.min(1, (canvas.clientWidth || width) / width)),
    );
    fill(canvas, drawing);
    const rows = drawn.map((link) =>
      [link.from, link.field, link.to, link.cardinality].map((it) => span("mono", it)),
    );
    fill(keys, rows.length > 0 && table(["Table", "Field", "Refers to", "Cardinality"], rows));
  }

  const clear = () => {
    tables.clear();
    draw();
  };
  const depths = ["1", "2", "3", "4"].map(
    (it) => /** @type {[string, string]} */ ([it, `Depth ${it}`]),
  );
  fill(
    tools,
    div(
      "row",
      select(depths, depth, (chosen) => (depth = chosen), { "aria-label": "Depth" }),
      button("Expand", () => expand([...tables.keys()], Number(depth)), { icon: "expand" }),
    ),
    div(
      "row",
      button("Select all", () => host.pick([...tables.keys()], true)),
      button("Clear", clear),
    ),
  );
  draw();
  return { element: div("pane", tools, note, canvas, keys), add: include, draw };
}
