// The project's sources, and a test of each connection.

import { at, get, post, problemOf, queryText } from "./api.js";
import { div, fill, h, span } from "./dom.js";
import { count, duration } from "./format.js";
import {
  badge,
  button,
  card,
  empty,
  facts,
  header,
  linkButton,
  load,
  loading,
  notice,
} from "./widgets.js";

/** @import {Source, Sync, View} from "./types.js" */

/** @param {Source} source @param {number} syncs @param {() => unknown} changed */
function sourceCard(source, syncs, changed) {
  const { name, paused, error, remedy } = source;
  if (error) return card(name, notice({ error, remedy }), badge("broken"));
  const result = div("");
  const resume = () => post(at`sources/${name}/resume`).then(changed);
  const test = async (/** @type {string | undefined} */ context) => {
    fill(result, loading("Logging on…"));
    try {
      const { system, seconds } = await post(at`sources/${name}/test`, { context });
      const took = `${context ?? name} answered in ${duration(seconds)}.`;
      fill(result, notice({ error: system, remedy: took }, "good"));
    } catch (failure) {
      const problem = problemOf(failure);
      const isHeld = problem.remedy?.includes("agent resume");
      fill(result, notice(problem, "bad", isHeld && button("Resume", resume)));
    }
  };
  const contexts = source.contexts.map((it) => button(`Test ${it}`, () => test(it)));
  const about = facts([
    ["Type", source.type],
    ["Address", source.address ? span("mono", source.address) : "Holds a secret"],
    ["File", span("mono", source.file)],
    ["Used by", count(syncs, "sync")],
  ]);
  const tests = div(
    "foot row wrap",
    button("Test connection", () => test(undefined)),
    contexts,
  );
  const hold = () => post(at`sources/${name}/pause`).then(changed);
  const id = `hold ${name}`;
  return card(
    name,
    [about, result, tests],
    source.sandbox && span("tag", "sandbox"),
    paused && badge("paused"),
    span("grow"),
    paused
      ? button("Resume", resume, { icon: "resume", id })
      : button("Pause", hold, { icon: "pause", id }),
    linkButton("Explore", `#/explore${queryText({ source: name })}`, "explore"),
  );
}

/** @param {View} view */
export function sources({ root, signal }) {
  const list = div("cards");
  const changed = () => load(list, signal, draw, null);
  /** @returns {Promise<import("./dom.js").Child>} */
  async function draw() {
    /** @type {[Source[], Sync[]]} */
    const [all, syncs] = await Promise.all([get("sources", {}, signal), get("syncs", {}, signal)]);
    if (!all.length) return empty("No sources yet", "Add a file to `sources/`.");
    const uses = (/** @type {Source} */ { name }) =>
      syncs.filter((it) => it.source === name).length;
    return all.map((source) => sourceCard(source, uses(source), changed));
  }
  const about = [
    "Each is a file in ",
    h("code", {}, "sources/"),
    ". Logons never reach this page.",
  ];
  fill(root, header("Sources", about), list);
  load(list, signal, draw);
}
