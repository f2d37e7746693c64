// A project, its sandbox, `agent serve` and a browser, all on loopback.
//
// AGENT and CHROMIUM name the programs. SCREENSHOTS names a folder for a picture of each step.
// With FROM_DISK set, the console's files come from the working tree, which saves a build.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const TOKEN = "the-token-of-the-browser-tests";
const REPOSITORY = path.resolve(import.meta.dirname, "../..");
const {
  AGENT = `${REPOSITORY}/target/debug/agent`,
  CHROMIUM,
  SCREENSHOTS,
  FROM_DISK,
} = process.env;
const QUIET = "gpu quic background-networking component-update sync".split(" ");

export const table = (name, more = "") => `source: erp\nsapType: table\nobj: ${name}\n${more}`;

export class Bench {
  root = path.join(fs.mkdtempSync(path.join(tmpdir(), "console-")), "warehouse");
  #children = [];
  #faults = [];

  /** `files` is given the sandbox's address. */
  async start(files, rows = 400) {
    this.write("sources/.keep", "");
    const sandbox = await this.#spawn("sandbox", "--listen", "127.0.0.1:0", "--rows", `${rows}`);
    this.sandbox = /http:\/\/127\.0\.0\.1:\d+/.exec(sandbox)[0];
    const logon = "usernamePassword: FOUNDRY:sandbox";
    const remote = `contexts:\n  T50:\n    url: ${this.sandbox}/t50/sap/bc/soap/rfc\n    ${logon}`;
    const url = `url: ${this.sandbox}/sap/palantir`;
    this.write("sources/erp.yaml", `type: magritte-sap-source\n${url}\n${logon}\n${remote}\n`);
    for (const [name, text] of Object.entries(files(this.sandbox))) this.write(name, text);
    this.server = JSON.parse(await this.#spawn("serve", "--listen", "127.0.0.1:0"));

    const args = ["--no-first-run", ...QUIET.map((name) => `--disable-${name}`)];
    const executablePath = CHROMIUM ?? execFileSync("which", ["chromium"]).toString().trim();
    this.browser = await chromium.launch({ executablePath, args });
    this.page = await this.browser.newPage({ viewport: { width: 1280, height: 760 } });
    this.page.setDefaultTimeout(Number(process.env.TIMEOUT ?? 60_000));
    this.page.on("pageerror", (error) => this.#faults.push(error.stack));
    this.page.on("console", (message) => {
      // Refused requests are part of some tests. A breach of the security policy is not.
      const isFault = message.type() === "error" && !/^Failed to load/.test(message.text());
      if (isFault) this.#faults.push(message.text());
    });
    if (FROM_DISK) await this.#serveFromDisk();
    await this.page.goto(this.server.sign_in);
    return this.page;
  }

  async #serveFromDisk() {
    const headers = Object.fromEntries((await fetch(this.server.url)).headers);
    const policy = { "content-security-policy": headers["content-security-policy"] };
    await this.page.route(/(:\d+\/|\/console\/.*)$/, (route) => {
      const name = path.basename(new URL(route.request().url()).pathname) || "index.html";
      return route.fulfill({ path: `${REPOSITORY}/agent/console/${name}`, headers: policy });
    });
  }

  get #options() {
    const env = { PATH: process.env.PATH, HOME: path.dirname(this.root), AGENT_API_TOKEN: TOKEN };
    return { cwd: this.root, env };
  }

  /** Returns the first line that it prints. */
  async #spawn(...args) {
    const stdio = ["ignore", "pipe", "ignore"];
    const child = spawn(AGENT, [...args, "--json"], { ...this.#options, stdio });
    this.#children.push(child);
    for await (const line of createInterface(child.stdout)) return line;
    throw new Error(`agent ${args[0]} did not start`);
  }

  async stop() {
    await this.browser?.close();
    for (const child of this.#children) if (child.kill("SIGKILL")) await once(child, "exit");
    fs.rmSync(path.dirname(this.root), { recursive: true });
    assert.deepEqual(this.#faults, []);
  }

  write(name, text) {
    fs.mkdirSync(path.dirname(path.join(this.root, name)), { recursive: true });
    fs.writeFileSync(path.join(this.root, name), text);
  }

  read = (name) => fs.readFileSync(path.join(this.root, name), "utf8");

  /** Calls the sandbox's control API. */
  async control(name, body) {
    const reply = await fetch(`${this.sandbox}/sandbox/${name}`, { method: "POST", body });
    assert.ok(reply.ok, await reply.text());
  }

  async api(name, body) {
    const headers = { authorization: `Bearer ${TOKEN}` };
    const sent = body && { method: "POST", body: JSON.stringify(body) };
    return (await fetch(`${this.server.url}/api/${name}`, { headers, ...sent })).json();
  }

  /** Runs a sync to its end. */
  async run(name) {
    let id;
    // A run that has just ended may still hold the sync.
    for (let tries = 0; !id; tries++) {
      assert.ok(tries < 100, `${name} does not start`);
      await this.page.waitForTimeout(tries * 20);
      ({ id } = await this.api(`syncs/${name}/trigger`, {}));
    }
    while ((await this.api(`syncs/${name}`)).state === "running")
      await this.page.waitForTimeout(50);
    return this.api(`runs/${id}`);
  }

  async open(address) {
    await this.page.goto("about:blank");
    await this.page.goto(`${this.server.url}/#/${address}`);
  }

  press = (name, role = "button") => this.page.getByRole(role, { name, exact: true }).click();

  sees = (text, within = this.page) => within.getByText(text).first().waitFor();

  /** Also checks that the page fits a window of 1024 pixels. */
  async picture(name) {
    const shoot = (suffix) =>
      SCREENSHOTS && this.page.screenshot({ path: `${SCREENSHOTS}/${name}${suffix}.png` });
    await shoot("");
    await this.page.setViewportSize({ width: 1024, height: 700 });
    await this.page.emulateMedia({ colorScheme: "dark" });
    await shoot("-dark");
    const excess = await this.page
      .locator("main")
      .evaluate((it) => it.scrollWidth - it.clientWidth);
    await this.page.setViewportSize({ width: 1280, height: 760 });
    await this.page.emulateMedia({ colorScheme: "light" });
    assert.equal(excess, 0, `${name} is too wide`);
  }
}
