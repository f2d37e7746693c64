// A sync's page: its state, and a tab for each thing that is known about it.

import { at, get, latest, poll, post, problemOf } from "./api.js";
import { div, fill, h, refresh, span } from "./dom.js";
import { duration, NONE, number, relative, secondsOf } from "./format.js";
import { reviewTab } from "./review.js";
import { datasetTab, planTab, rowsTab, schemaTab, verifyTab } from "./sync-data.js";
import { chart, concern, controls, plannedText, progressBar, stateBadge } from "./sync-parts.js";
import { runsTab } from "./sync-runs.js";
import {
  button,
  confirmed,
  figures,
  header,
  linkButton,
  loading,
  notice,
  tabs,
} from "./widgets.js";

/** @import {Sync, View} from "./types.js" */

/**
 * @typedef {object} Tab What a tab is given.
 * @property {HTMLElement} root
 * @property {string} name The sync's.
 * @property {AbortSignal} signal
 * @property {{table?: string}} choice Which of several datasets is looked at, across tabs.
 * @property {() => void} changed
 */

/** @type {Record<string, (tab: Tab) => unknown>} */
const TABS = {
  Runs: runsTab,
  Rows: rowsTab,
  Schema: schemaTab,
  Dataset: datasetTab,
  Plan: planTab,
  Verify: verifyTab,
  Review: reviewTab,
};
const SHOW_THE_DATASET = ["Rows", "Schema", "Dataset"];

/** @param {Sync} sync @param {() => void} changed */
function summary(sync, changed) {
  const { name, state } = sync;
  const [problem, last] = [concern(sync), sync.runs.find((run) => run.ended)];
  const reload = async () => {
    const text = "Everything is read from the source again, and replaces what the dataset holds.";
    if (!(await confirmed(`Reload ${name} in full?`, text, "Reload"))) return;
    await post(at`syncs/${name}/trigger`, { full: true }).finally(changed);
  };
  const canReload = !["running", "broken", "disabled"].includes(state);
  const about = [sync.source, sync.type, sync.object, sync.transaction, sync.file];
  return [
    header(
      [h("a", { href: "#/syncs", class: "crumb" }, "Syncs"), name, stateBadge(sync)],
      [about.filter(Boolean).join(" · "), sync.sandbox && span("tag", "sandbox")],
      linkButton("Edit", at`#/edit/${name}`, "edit"),
      canReload && button("Full reload", reload),
      controls(sync, changed, false).reverse(),
    ),
    problem && notice(problem, sync.error ? "bad" : "warn"),
    figures([
      ["Rows", number(sync.total_rows)],
      ["Last success", relative(sync.last_success)],
      ["Last run took", last ? duration(secondsOf(last)) : NONE],
      [
        sync.schedule ? `Next run (${sync.schedule})` : "Next run",
        sync.next_run ? relative(sync.next_run) : plannedText(sync),
      ],
      ["Recent runs", chart(sync.runs)],
    ]),
  ];
}

/** @param {View} view */
export function syncPage({ root, path: [name, wanted], signal }) {
  const [top, trouble, progress, panel] = [div("stack"), div(""), div("card"), div("panel")];
  const [next, choice] = [latest(signal), {}];
  const changed = () => pollNow();
  let current = Object.keys(TABS).find((tab) => tab.toLowerCase() === wanted) ?? "Runs";
  /** @type {string | null | undefined} */
  let lastSuccess;

  /** @param {string} tab */
  function open(tab) {
    current = tab;
    history.replaceState(null, "", at`#/syncs/${name}/${tab.toLowerCase()}`);
    const content = h("div", { class: "pane", role: "tabpanel", "aria-label": tab }, loading());
    fill(panel, content);
    TABS[tab]({ root: content, name, signal: next(), choice, changed });
  }

  fill(root, trouble, loading());
  const pollNow = poll(
    signal,
    async () => {
      /** @type {Sync} */
      const sync = await get(at`syncs/${name}`, {}, signal);
      const isFirst = lastSuccess === undefined;
      if (isFirst) {
        const bar = tabs("About this sync", Object.keys(TABS), current, open);
        fill(root, trouble, top, progress, bar, panel);
      }
      const isOutdated = lastSuccess !== sync.last_success && !sync.stream;
      if (isFirst || (isOutdated && SHOW_THE_DATASET.includes(current))) open(current);
      lastSuccess = sync.last_success;
      fill(trouble);
      refresh(top, summary(sync, changed));
      refresh(progress, !sync.stream && sync.progress.map(progressBar));
      return sync.state === "running" && !sync.stream ? 500 : 2000;
    },
    (error) => {
      refresh(trouble, notice(problemOf(error), "bad", linkButton("All syncs", "#/syncs")));
      if (lastSuccess === undefined) fill(root, trouble);
    },
  );
}
