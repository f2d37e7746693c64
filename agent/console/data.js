// Columns, rows and plans, as datasets and previews both show them.

import { div, fill, h, span } from "./dom.js";
import { capital, count } from "./format.js";
import { empty, facts, notice, searchBox, table } from "./widgets.js";

/** @import {Column, Plan, Row} from "./types.js" */

/** In pixels, as in the style sheet. */
const [ROW, HEAD, CHARACTER, PADDING] = [26, 42, 7.3, 22];

/** @param {Column[]} columns @param {string[]} key */
export function schema(columns, key) {
  const body = div("scroll");
  const draw = (/** @type {string} */ typed) => {
    const text = typed.trim().toLowerCase();
    const found = columns.filter((it) =>
      `${it.name} ${it.description ?? ""}`.toLowerCase().includes(text),
    );
    const rows = found.map((column) => [
      [span("mono", column.name), key.includes(column.name) && span("tag", "key")],
      [column.description, column.reference && span("muted", ` in ${column.reference}`)],
      span("mono muted", column.source_type),
      span("mono muted", column.type),
    ]);
    fill(body, table(["Column", "Description", "Source type", "Stored as"], rows));
  };
  draw("");
  const total = span("muted", count(columns.length, "column"));
  return div("pane", div("toolbar", searchBox("Find a column", draw), total), body);
}

/**
 * Draws only the cells in view, so its cost does not grow with the table.
 * @param {Column[]} columns
 * @param {Row[]} rows
 */
export function grid(columns, rows) {
  if (!rows.length) return empty("No rows", "There is nothing to show.");
  // A dataset may have renamed a column; the order is the same.
  const names = Object.keys(rows[0]);
  const lefts = [0];
  for (const name of names) {
    const longest = Math.max(name.length, ...rows.map((row) => String(row[name]).length));
    lefts.push(lefts[lefts.length - 1] + Math.min(Math.max(longest, 11), 44) * CHARACTER + PADDING);
  }
  const byName = new Map(columns.map((column) => [column.name, column]));
  const isNumber = names.map((name) =>
    /^(dec|int|long|short|byte|double|float)/.test(byName.get(name)?.type ?? ""),
  );
  const canvas = div("canvas");
  canvas.style.width = `${lefts.at(-1)}px`;
  canvas.style.height = `${HEAD + rows.length * ROW}px`;
  const sizes = { "aria-rowcount": rows.length + 1, "aria-colcount": names.length };
  const named = { class: "grid", role: "table", "aria-label": "Rows", tabindex: 0, ...sizes };
  const element = h("div", { ...named, onscroll: draw }, canvas);
  let drawn = "";

  function draw() {
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = element;
    // In steps of several cells, so that most scroll events have nothing to do.
    const first = lefts.findLastIndex((left) => left <= Math.max(0, scrollLeft)) & ~3;
    const reach = lefts[Math.min(first + 4, names.length)] + clientWidth;
    const shown = names.slice(first, lefts.findLastIndex((left) => left < reach) + 1);
    const top = Math.floor(Math.max(0, scrollTop) / ROW) & ~7;
    const bottom = top + 8 + Math.ceil(clientHeight / ROW);
    if (drawn === `${first} ${shown.length} ${top} ${bottom}`) return;
    drawn = `${first} ${shown.length} ${top} ${bottom}`;

    const widths = shown.map((_, index) => `${lefts[first + index + 1] - lefts[first + index]}px`);
    canvas.style.setProperty("--columns", widths.join(" "));
    canvas.style.paddingLeft = `${lefts[first]}px`;
    const heads = shown.map((name, index) => {
      const label = byName.get(name)?.description;
      const description = label !== name && label;
      const kind = isNumber[first + index] && "number";
      const attributes = { role: "columnheader", class: kind, title: description };
      return h("div", attributes, div("mono cut", name), div("muted cut", description));
    });
    const lines = rows.slice(top, bottom).map((row, line) => {
      const cells = shown.map((name, index) => {
        const text = String(row[name]);
        const kind = `${row[name] === null ? "null" : ""} ${isNumber[first + index] ? "number" : ""}`;
        return h("div", { role: "cell", class: kind, title: text.length > 40 && text }, text);
      });
      return h("div", { role: "row", "aria-rowindex": top + line + 2 }, cells);
    });
    lines[0]?.style.setProperty("margin-top", `${top * ROW}px`);
    fill(canvas, h("div", { role: "row", class: "head" }, heads), lines);
  }
  new ResizeObserver(draw).observe(element);
  return element;
}

/** @param {Plan} plan */
export const planView = ({ lines, warnings }) => [
  ...warnings.map((error) => notice({ error }, "warn")),
  facts(lines.map(({ label, value }) => [capital(label), value])),
];
