// What the overview and a sync's own page both show of it.

import { at, post } from "./api.js";
import { div, h, span, svg } from "./dom.js";
import { number } from "./format.js";
import { badge, button, toneOf } from "./widgets.js";

/** @import {Problem, Progress, Run, Sync} from "./types.js" */

const [SLOTS, STEP, HEIGHT] = [12, 7, 20];

/** @param {Sync} sync */
export const stateBadge = ({ state, stream }) =>
  stream && state === "running" ? badge(state, "Streaming") : badge(state);

/** What somebody has to look at, if anything. @param {Sync} sync @returns {Problem | null} */
export function concern(sync) {
  if (sync.error && sync.state !== "disabled" && sync.state !== "cancelled") {
    const paused = sync.paused?.automatic ? "It stays paused until you resume it." : "";
    return { error: sync.error, remedy: `${sync.remedy ?? ""} ${paused}`.trim() };
  }
  if (sync.state === "pending_review") return { error: "Changes wait for approval." };
  if (!sync.stale) return null;
  return {
    error: "The last success is older than `staleAfter` allows.",
    remedy: "Run it, or check its schedule.",
  };
}

/** A bar for each run, oldest first, as high as the rows that it wrote. @param {Run[]} runs */
export function chart(runs) {
  const most = Math.log1p(Math.max(1, ...runs.map((run) => run.rows ?? 0)));
  /** @type {Map<string, string>} */
  const paths = new Map();
  for (let slot = 0; slot < SLOTS; slot++) {
    const run = runs[SLOTS - 1 - slot];
    const tone = run ? toneOf(run.status) : "none";
    const share = tone === "bad" || tone === "busy" ? 1 : Math.log1p(run?.rows ?? 0) / most;
    const height = run ? Math.round(4 + share * (HEIGHT - 4)) : 2;
    paths.set(tone, `${paths.get(tone) ?? ""}M${slot * STEP} ${HEIGHT}v-${height}h5v${height}z`);
  }
  const failed = runs.filter((run) => run.status === "failed").length;
  const label = `Last ${runs.length} runs, ${failed} failed`;
  const size = { width: SLOTS * STEP, height: HEIGHT };
  const bars = [...paths].map(([tone, d]) => svg("path", { class: tone, d }));
  return svg("svg", { class: "chart", role: "img", "aria-label": label, ...size }, bars);
}

/** @param {Progress} progress */
export function progressBar({ dataset, phase, rows, expected_rows: expected }) {
  const extent = expected ? { value: rows, max: expected } : {};
  return div(
    "progress",
    span("mono", dataset),
    h("progress", { ...extent, "aria-label": dataset }),
    span("muted", `${phase}: ${number(rows)}${expected ? ` of ${number(expected)}` : ""} rows`),
  );
}

/**
 * Run or cancel, and pause or resume.
 * @param {Sync} sync
 * @param {() => void} changed
 * @param {boolean} bare
 */
export function controls({ name, state, stream, paused }, changed, bare) {
  /** @param {string} label @param {string} verb @param {import("./dom.js").Icon} icon @param {string} slot */
  const control = (label, verb, icon, slot) => {
    const action = () => post(at`syncs/${name}/${verb}`).finally(changed);
    const kind = verb === "trigger" && !bare ? "primary" : "";
    return button(bare ? `${label}: ${name}` : label, action, {
      icon,
      bare,
      kind,
      id: `${slot} ${name}`,
    });
  };
  if (state === "broken" || state === "disabled") return [];
  return [
    !stream &&
      (state === "running"
        ? control("Cancel", "cancel", "stop", "run")
        : control("Run now", "trigger", "play", "run")),
    paused
      ? control("Resume", "resume", "resume", "hold")
      : control("Pause", "pause", "pause", "hold"),
  ];
}

/** @param {Sync} sync */
export function plannedText({ stream, schedule, paused, state }) {
  if (state === "broken" || state === "disabled") return "–";
  if (paused) return "Paused";
  if (stream) return "Continuous";
  return schedule ? "After this run" : "On request";
}
