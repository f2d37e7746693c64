// Measures the console, and prints the table in docs/performance.md. AGENT should be a release build.

import { loadavg } from "node:os";
import { Bench, table } from "./support.js";

const [SYNCS, TABLES, COLUMNS, DRAFTS] = [500, 150_000, 400, 100_000];
const bench = new Bench();
const numbers = (length) => Array.from({ length }, (_, index) => index);
const series = (size) =>
  `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ${size})`;

/** The median and the slowest. */
async function timed(times, measure) {
  const all = [];
  for (const index of numbers(times)) all.push(await measure(index));
  all.sort((a, b) => a - b);
  return `${Math.round(all[times >> 1])} ms (${Math.round(all.at(-1))} ms)`;
}

/** From a change of address until a frame has been painted with this many of these elements. */
async function opening(address, selector, count) {
  await bench.open("nothing");
  await bench.sees("No such page");
  return bench.page.evaluate(
    async ([address, selector, count]) => {
      const start = performance.now();
      location.hash = `#/${address}`;
      do await new Promise(requestAnimationFrame);
      while (document.querySelectorAll(selector).length < count);
      await new Promise((resolve) => setTimeout(resolve));
      return performance.now() - start;
    },
    [address, selector, count],
  );
}

async function search(index) {
  const q = ["z", "zt0749", "made number 99", "zt*77", "nothing like it"][index % 5];
  const start = performance.now();
  await bench.api(`sources/erp/objects?q=${q}`);
  return performance.now() - start;
}

/** The time between frames, while each moves the grid by 60 pixels across and 8 down. */
function scroll(grid) {
  return new Promise((resolve) => {
    const times = [];
    const step = (time) => {
      grid.scrollBy(60, 8);
      if (times.push(time) <= 240) requestAnimationFrame(step);
      else resolve(times.slice(1).map((it, index) => it - times[index]));
    };
    requestAnimationFrame(step);
  });
}

try {
  const syncs = numbers(SYNCS - 1).map((it) => [`syncs/sync_${it}.yaml`, table("T001")]);
  const held = table("ZMANY", "transactionType: MERGE\napproval: manual\n");
  const page = await bench.start(() => ({ ...Object.fromEntries(syncs), "syncs/held.yaml": held }));
  const fields = numbers(COLUMNS - 1).map((it) => `F${it}`);
  const wide = `table ZWIDE | Wide\n*ID NUMC 6\n${fields.map((it) => `${it} CHAR 8\n`).join("")}`;
  await bench.control("tables", `${wide}\ntable ZMANY | Many\n*ID NUMC 6\nNAME CHAR 20\n`);
  const [id, name] = ["printf('%06d', i)", "printf('ZT%06d', i)"];
  for (const [size, insert] of [
    [100, `ZWIDE SELECT ${id}, ${fields.map(() => "'V' || i")}`],
    [DRAFTS, `ZMANY SELECT ${id}, 'NAME ' || i`],
    [TABLES, `DD02L (TABNAME, AS4LOCAL, TABCLASS) SELECT ${name}, 'A', 'TRANSP'`],
    [TABLES, `DD02T SELECT ${name}, 'E', 'A', '0000', 'A made-up table with the number ' || i`],
  ]) {
    await bench.control("sql", `${series(size)} INSERT INTO ${insert} FROM n`);
  }
  await bench.run("held");
  for (const index of numbers(SYNCS - 1)) await bench.api(`syncs/sync_${index}/trigger`, {});
  while ((await bench.api("syncs")).some(({ state }) => state === "running")) {
    await page.waitForTimeout(500);
  }

  const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);
  row("", "Median (slowest)", "Target");
  row("---", "---", "---");
  const overview = (count) => timed(9, () => opening("syncs", ".sync-list .name", count));
  row("Overview of 500 syncs: the first screen", await overview(30), "300 ms");
  row("… all its rows", await overview(SYNCS), "");
  const review = await timed(5, () => opening("syncs/held/review", ".changes tbody tr", 50));
  row("Opening a review of 100,000 drafts", review, "1 s");
  row("First search among 150,000 tables, which lists them", await timed(1, search), "");
  row("… later ones, at the API", await timed(25, search), "100 ms");
  await bench.open("explore");
  await page.getByRole("searchbox").fill("zwide");
  await page.getByRole("button", { name: /^ZWIDE/ }).click();
  await bench.press("Preview", "tab");
  const frames = await page.getByRole("table", { name: "Rows" }).evaluate(scroll);
  row(
    "A frame while scrolling 400 columns",
    await timed(frames.length, (it) => frames[it]),
    "17 ms",
  );
  row(
    "… frames that came late",
    `${frames.filter((it) => it > 25).length} of ${frames.length}`,
    "",
  );
  console.log(`\nLoad average: ${loadavg()[0].toFixed(1)}`);
} finally {
  await bench.stop();
}
