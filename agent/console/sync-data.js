// The tabs that show a sync's dataset, its plan and its comparison with the source.

import { at, get, hasStatus, poll, post, problemOf } from "./api.js";
import { grid, planView, schema } from "./data.js";
import { div, refresh, span } from "./dom.js";
import { bytes, capital, count, keyText, moment, number, relative } from "./format.js";
import { progressBar } from "./sync-parts.js";
import {
  badge,
  button,
  card,
  confirmed,
  empty,
  facts,
  json,
  load,
  loading,
  notice,
  select,
  table,
} from "./widgets.js";

/** @import {Child} from "./dom.js" */
/** @import {Tab} from "./sync.js" */
/** @import {Dataset, Progress, Verified} from "./types.js" */

const SAMPLE = 200;

/**
 * Loads something about one of a sync's datasets, under a choice among them if there are several.
 * @template {{table: string | null, tables: string[]}} T
 * @param {Tab} tab
 * @param {(table?: string) => Promise<T>} fetchOne
 * @param {(found: T) => Child} draw
 */
export function withDataset(tab, fetchOne, draw) {
  const choose = (/** @type {string} */ name) => {
    tab.choice.table = name;
    withDataset(tab, fetchOne, draw);
  };
  return load(tab.root, tab.signal, async () => {
    try {
      const found = await fetchOne(tab.choice.table);
      const label = { "aria-label": "Dataset" };
      const picker = found.table && div("row", select(found.tables, found.table, choose, label));
      return div("pane spaced", picker, draw(found));
    } catch (error) {
      if (!hasStatus(error, 404)) throw error;
      return empty("No dataset yet", "The first run that succeeds makes it.");
    }
  });
}

/** @param {Tab} tab @param {number} limit @returns {(table?: string) => Promise<Dataset>} */
const datasetOf = (tab, limit) => (table) =>
  get(at`syncs/${tab.name}/dataset`, { table, limit }, tab.signal);

/** @param {Tab} tab */
export const rowsTab = (tab) =>
  withDataset(tab, datasetOf(tab, SAMPLE), ({ columns, rows, total_rows }) => {
    const extent = `The first ${number(rows.length)} of ${count(total_rows, "row")}`;
    return div("card pane", grid(columns, rows), div("foot muted", extent));
  });

/** @param {Tab} tab */
export const schemaTab = (tab) =>
  withDataset(tab, datasetOf(tab, 1), ({ columns, key }) => div("card pane", schema(columns, key)));

/** @param {Tab} tab */
export const datasetTab = (tab) =>
  withDataset(tab, datasetOf(tab, 1), (dataset) => {
    const commits = dataset.history.map((commit) => [
      commit.version,
      moment(commit.time),
      commit.operation,
      number(commit.rows),
      number(commit.deleted),
    ]);
    const about = facts([
      ["Cursor", dataset.cursor ? json(dataset.cursor) : "None: each run reads everything"],
      ["Transaction", dataset.transaction],
      ["Key", span("mono", dataset.key.join(", ") || "none")],
      ["Size", `${bytes(dataset.bytes)} in ${count(dataset.files, "file")}`],
      ["Parquet files", span("mono", dataset.path)],
      ["Delta table", span("mono", dataset.delta_table)],
    ]);
    const heads = ["Version", "Time", "Operation", "#Written", "#Deleted"];
    return div(
      "split",
      card(`Version ${dataset.version}`, div("scroll", about)),
      card("Commits", div("scroll", table(heads, commits))),
    );
  });

/** @param {Tab} tab */
export function planTab({ root, name, signal, choice }) {
  const draw = async () => {
    const plan = await get(at`syncs/${name}/plan`, choice, signal);
    const title = `What the next run would do${plan.table ? ` for ${plan.table}` : ""}`;
    return card(title, div("scroll", planView(plan)));
  };
  return load(root, signal, draw, loading("Asking the source…"));
}

/** @param {Verified} result */
function verdict({ table: name, time, status, error, found }) {
  const differences = (found?.differences ?? []).map((each) => [
    capital(each.kind),
    span("mono", keyText(each.key)),
    span("mono", each.columns?.join(", ")),
  ]);
  return card(
    name || "Last comparison",
    [
      error && notice({ error }),
      found &&
        facts([
          ["Rows compared", number(found.rows)],
          ["Missing here", number(found.missing)],
          ["Only here", number(found.extra)],
          ["Changed", number(found.changed)],
        ]),
      differences.length > 0 && table(["Difference", "Key", "Columns"], differences),
    ],
    badge(status),
    span("muted", relative(time)),
  );
}

/** @param {Tab} tab */
export function verifyTab({ root, name, signal }) {
  const path = at`syncs/${name}/verify`;
  const start = (repair = false) => post(path, { repair }).finally(pollNow);
  const repair = async () => {
    const text = "The source is read again, and the dataset is made to match it in one commit.";
    if (await confirmed(`Repair ${name}?`, text, "Repair")) await start(true);
  };
  const cancel = () => post(at`syncs/${name}/cancel`).finally(pollNow);
  const step = async () => {
    /** @type {{running: boolean, progress: Progress[], results: Verified[]}} */
    const { running, progress, results } = await get(path, {}, signal);
    const differs = results.some((result) => result.status === "different");
    const bar = div(
      "row",
      span("muted grow", "Verifying reads the whole source and compares it row by row."),
      differs && !running && button("Repair", repair),
      running
        ? button("Stop verifying", cancel, { icon: "stop", id: "verify" })
        : button("Verify now", start, { icon: "check", id: "verify" }),
    );
    const never =
      !results.length && !running && empty("Never verified", "The result appears here.");
    const parts = [bar, div("card", progress.map(progressBar)), results.map(verdict), never];
    refresh(root, div("scroll stack", ...parts));
    return running ? 500 : 5000;
  };
  const pollNow = poll(signal, step, (error) => refresh(root, notice(problemOf(error))));
}
