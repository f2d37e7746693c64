// Numbers, times and sizes as people read them.

import { h } from "./dom.js";

const NUMBER = new Intl.NumberFormat("en");
const MOMENT = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "medium" });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

export const NONE = "–";

/** @param {number | null | undefined} value */
export const number = (value) => (value == null ? NONE : NUMBER.format(value));

/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {string} time */
export const moment = (time) => MOMENT.format(new Date(time));

/** @param {string} time */
export const clock = (time) => CLOCK.format(new Date(time));

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

/** @param {import("./types.js").Run} run */
export const secondsOf = ({ started, ended }) =>
  Math.max(0, (ended ? Date.parse(ended) : Date.now()) - Date.parse(started)) / 1000;

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(size || 1) / 3));
  return `${(size / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** @param {string | null} time */
export function distance(time) {
  if (!time) return NONE;
  const ahead = (Date.parse(time) - Date.now()) / 1000;
  const seconds = Math.abs(ahead);
  if (seconds < 60) return ahead > 1 ? "in under 1 min" : "just now";
  const [size, unit] = seconds < 3600 ? [60, "min"] : seconds < 172800 ? [3600, "h"] : [86400, "d"];
  const text = `${Math.round(seconds / size)} ${unit}`;
  return ahead > 0 ? `in ${text}` : `${text} ago`;
}

/** The distance, with the exact time as a tooltip. @param {string | null} time */
export const relative = (time) =>
  time ? h("time", { datetime: time, title: moment(time) }, distance(time)) : NONE;

/** @param {Record<string, string>} key */
export const keyText = (key) =>
  Object.entries(key)
    .map(([column, value]) => `${column}=${value}`)
    .join(" ");
