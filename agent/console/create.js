// Makes a sync or a stream for each of several objects.

import { at, post, problemOf, put } from "./api.js";
import { div, fill, span } from "./dom.js";
import { count } from "./format.js";
import { isSap, keysFor, preview, QUEUE_TYPES, STAMP_CAVEAT } from "./objects.js";
import { badge, button, dialog, field, input, notice, select, table, toast } from "./widgets.js";

/** @import {Place} from "./objects.js" */
/** @import {Edited, SourceObject} from "./types.js" */

const STAMPED_TYPES = ["table", "cdsview", "hanaview"];

/** @param {Place} place @param {SourceObject} object */
function entry(place, object) {
  const keys = keysFor(place, object.name);
  const [changes, outcome] = [div("muted", "Looking…"), div("")];
  const findsChanges = QUEUE_TYPES.includes(place.type) || !isSap(place.source);
  let [name, stamp, isCreated] = [object.table, "", false];

  async function describe() {
    if (!STAMPED_TYPES.includes(place.type)) {
      return fill(changes, findsChanges ? "As the source reports them" : "Read all each time");
    }
    try {
      const { incremental_fields: fields, columns } = await preview(keys, {});
      // Many changes leave a change date as it was, so only a timestamp is taken unasked.
      const isExact = (/** @type {string} */ field) =>
        columns.some((it) => it.name === field && /^(decimal|timestamp)/.test(it.type));
      stamp = fields.find(isExact) ?? "";
      changes.className = "";
      const label = { "aria-label": `Changes of ${object.name}` };
      fill(
        changes,
        select([...fields, ["", "Read all each time"]], stamp, (it) => (stamp = it), label),
      );
    } catch (error) {
      fill(changes, "Read all each time");
      fill(outcome, notice(problemOf(error), "warn"));
    }
  }

  /** @param {import("./types.js").Values} timing */
  async function create(timing) {
    if (isCreated) return true;
    try {
      if (timing.pollInterval && !stamp && !findsChanges) {
        const remedy = "Give it a schedule instead.";
        fill(outcome, notice({ error: "A stream would read all of it every second.", remedy }));
        return false;
      }
      const incremental = stamp ? { transactionType: "MERGE", incrementalField: stamp } : {};
      const comment = object.description.replace(/[\p{C}\s]+/gu, " ").trim();
      const draft = {
        yaml: comment && `# ${comment}\n`,
        set: { ...keys, ...incremental, ...timing },
      };
      /** @type {Edited} */
      const { yaml } = await post("draft/edit", draft);
      await put(at`syncs/${name || object.table}/file`, { yaml, revision: null });
      isCreated = nameBox.disabled = true;
      fill(outcome);
      fill(changes, badge("ok", "Created"));
    } catch (error) {
      fill(outcome, notice(problemOf(error)));
    }
    return isCreated;
  }

  const named = {
    "aria-label": `Name for ${object.name}`,
    placeholder: object.table,
    class: "mono",
  };
  const nameBox = input(name, (typed) => (name = typed.trim()), named);
  const about = [span("mono", object.name), div("muted", object.description)];
  return { cells: [about, [nameBox, outcome], changes], described: describe(), create };
}

/** @param {Place} place @param {SourceObject[]} objects */
export function createDialog(place, objects) {
  const entries = objects.map((object) => entry(place, object));
  let [mode, schedule] = [place.type === "slt" ? "stream" : "schedule", "1h"];
  const scheduleBox = input(schedule, (typed) => (schedule = typed.trim()), { class: "mono" });
  const scheduleField = field(
    "Schedule",
    scheduleBox,
    div("hint", "An interval or cron. The first run of an interval starts at once."),
  );
  const choose = (/** @type {string} */ chosen) => {
    mode = chosen;
    scheduleField.hidden = mode !== "schedule";
  };
  choose(mode);
  const modes = select(
    [
      ["schedule", "On a schedule"],
      ["stream", "Continuously, as a stream"],
      ["request", "On request"],
    ],
    mode,
    choose,
  );
  async function createAll() {
    const timing = { schedule: { schedule }, stream: { pollInterval: "1s" } }[mode] ?? {};
    let created = 0;
    for (const each of entries) {
      await each.described;
      created += Number(await each.create(timing));
    }
    if (created < entries.length) return;
    element.close();
    toast(`Created ${count(created, mode === "stream" ? "stream" : "sync")}.`);
    location.hash = "#/syncs";
  }
  const rows = entries.map(({ cells }) => cells);
  const element = dialog(
    `Sync ${count(objects.length, "object")} from ${place.source.name}`,
    div("fields", field("Runs", modes), scheduleField),
    div("card scroll", table(["Object", "Name of the sync", "Changes are found by"], rows)),
    div(
      "row end",
      span("hint grow", STAMPED_TYPES.includes(place.type) && STAMP_CAVEAT),
      button("Cancel", () => element.close()),
      button("Create", createAll, { kind: "primary" }),
    ),
  );
  element.classList.add("wide");
}
