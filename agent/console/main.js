// The frame around the pages, signing in, and which page an address shows.

import { call, get, hasStatus, problemOf } from "./api.js";
import { div, fill, h, icon, span } from "./dom.js";
import { editor } from "./editor.js";
import { explorer } from "./explorer.js";
import { overview } from "./overview.js";
import { sources } from "./sources.js";
import { syncPage } from "./sync.js";
import { webhooks } from "./webhooks.js";
import { button, dialog, empty, field, linkButton, notice } from "./widgets.js";

/** @import {View} from "./types.js" */

/** @type {[import("./dom.js").Icon, string][]} */
const SECTIONS = [
  ["syncs", "Syncs"],
  ["explore", "Explorer"],
  ["webhooks", "Webhooks"],
  ["sources", "Sources"],
];

/** @type {Map<string, (view: View) => unknown>} */
const PAGES = new Map(
  Object.entries({
    syncs: (/** @type {View} */ view) => (view.path.length ? syncPage(view) : overview(view)),
    edit: editor,
    explore: explorer,
    webhooks,
    sources,
  }),
);

const main = h("main", { tabindex: -1 });
const project = div("project muted cut");
const trouble = div("trouble");
const links = SECTIONS.map(([name, label]) => h("a", { href: `#/${name}` }, icon(name), label));
const logo = () => h("img", { src: "/console/icon.svg", alt: "", width: 22, height: 22 });

let page = new AbortController();
let shown = location.hash;
let isDirty = () => false;

/** @param {View} view */
function unknown({ root }) {
  fill(root, empty("No such page", "The address names nothing.", linkButton("Syncs", "#/syncs")));
}

/** @param {string} part */
function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function route() {
  if (isDirty() && !confirm("Leave without saving?")) return history.pushState(null, "", shown);
  page.abort();
  [page, shown, isDirty] = [new AbortController(), location.hash, () => false];
  document.querySelector("dialog:not(.sign-in)")?.remove();
  const [address, query] = location.hash.slice(2).split("?");
  const [name = "syncs", ...path] = address.split("/").filter(Boolean).map(decoded);
  const section = SECTIONS.findIndex(([own]) => own === (name === "edit" ? "syncs" : name));
  links.forEach((link, index) => (link.ariaCurrent = index === section ? "page" : null));
  document.title = `${path[0] ?? SECTIONS[section]?.[1] ?? "Not found"} · agent`;
  const root = div(`page ${name}`);
  main.replaceChildren(root);
  main.focus();
  const guard = (/** @type {() => boolean} */ check) => (isDirty = check);
  const view = { root, path, query: new URLSearchParams(query), signal: page.signal, guard };
  (PAGES.get(name) ?? unknown)(view);
  describeServer();
}

async function describeServer() {
  /** @type {{version: string, project: string, error: string | null} | null} */
  const server = await get("server").catch(() => null);
  if (!server) return;
  fill(project, server.project.split("/").at(-1));
  project.title = `${server.project}, agent ${server.version}`;
  const remedy = "The project stays as it was last read.";
  fill(trouble, server.error && notice({ error: server.error, remedy }));
}

/** Lies over the page, so that unsaved work outlives a session. */
function signIn() {
  if (document.querySelector(".sign-in")) return;
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const result = div("");
  const onsubmit = async (/** @type {Event} */ event) => {
    event.preventDefault();
    try {
      const headers = { authorization: `Bearer ${token.value.trim()}` };
      await call("session", { method: "POST", headers });
      element.remove();
      if (!isDirty()) route();
    } catch (error) {
      const wrong = { error: "That is not the token." };
      fill(result, notice(hasStatus(error, 401) ? wrong : problemOf(error)));
    }
  };
  const where = [
    "It is in ",
    h("code", {}, ".agent/api-token"),
    ", unless AGENT_API_TOKEN is set.",
  ];
  const element = dialog(
    "Sign in",
    h(
      "form",
      { class: "stack", onsubmit },
      field("API token", token, div("hint", where)),
      result,
      h("button", { class: "button primary" }, "Sign in"),
    ),
  );
  element.prepend(logo());
  element.classList.add("sign-in");
}

async function signOut() {
  await call("session", { method: "DELETE" });
  location.reload();
}

function switchTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme || system) === "dark" ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme === system ? "" : dataset.theme);
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
fill(
  document.body,
  h(
    "aside",
    {},
    div("brand", logo(), span("", "agent")),
    h("nav", { "aria-label": "Sections" }, links),
    div(
      "row",
      project,
      button("Switch theme", switchTheme, { icon: "theme", bare: true }),
      button("Sign out", signOut, { icon: "leave", bare: true }),
    ),
  ),
  div("content", trouble, main),
  h("div", { class: "toasts", "aria-live": "polite" }),
);
addEventListener("hashchange", route);
addEventListener("signed-out", signIn);
addEventListener("beforeunload", (event) => isDirty() && event.preventDefault());
addEventListener("keydown", (event) => {
  const isTyping = document.activeElement?.matches("input:not([type=checkbox]), textarea, select");
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});
route();
