import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { Bench, table } from "./support.js";

const bench = new Bench();
const { press, sees } = bench;
const WRITTEN = `# Orders, for the finance team.
source: erp
sapType: table
obj: VBAK   # headers only
retain: 30d # no field in the form

# Ask before changing this.
filter: VKORG=1000
onFailure: {url: "http://127.0.0.1:9/alert/s3cret"}
`;
let page;

before(async () => {
  page = await bench.start(() => ({}));
});
after(() => bench.stop());

const listed = () => page.locator(".item .name").allTextContents();
const box = (name) => page.getByLabel(name, { exact: true });

test("an empty project leads to the explorer, which finds by description", async () => {
  await bench.open("syncs");
  await press("Explore a source", "link");
  await page.getByRole("searchbox").fill("sales item data");
  await sees(/^1 object$/);
  await page.getByRole("button", { name: /^VBAP/ }).click();
  await sees("key", page.getByRole("row", { name: /^POSNR/ }));
  await bench.picture("columns");
  await press("Preview", "tab");
  await page.getByRole("cell", { name: "0000004711" }).first().waitFor();
  await bench.picture("preview");
});

test("tables are browsed by module, also in a remote system", async () => {
  await bench.open("explore?source=erp&type=table&context=T50");
  await press("Modules");
  await page.getByRole("button", { name: "Sales and Distribution" }).click();
  await sees(/^3 objects$/);
  assert.deepEqual(await listed(), ["VBAK", "VBAP", "VBEP"]);
  await press("Add VBEP to the graph");
  await press("Expand");
  await box("Select VBAP in the graph").check();
  await bench.picture("modules");
  await press("Create syncs");
  await box("Runs").selectOption("On request");
  await box("Name for VBAP").fill("remote_items");
  await press("Create");
  await sees("Created 1 sync");
  assert.match(bench.read("syncs/remote_items.yaml"), /sapType: remotetable\ncontext: T50\n/);
});

test("the graph expands by depth, and its tables become syncs", async () => {
  await bench.open("explore");
  await press("Add VBEP to the graph");
  await sees("Schedule Line", page.locator(".node"));
  await box("Depth").selectOption("3");
  await press("Expand");
  await page.locator('g[data-from="VBAK"][data-to="KNA1"]').waitFor({ state: "attached" });
  await box("Select VBAK in the graph").check();
  await box("Select MARA in the graph").check();
  await sees("General Material Data", page.locator(".node"));
  await bench.picture("graph");
  await press("Create syncs");
  await box("Changes of MARA").selectOption("LAEDA,ERSDA");
  await box("Name for MARA").fill("remote_items");
  await bench.picture("create");
  await press("Create");
  await sees("already");
  await box("Name for MARA").fill("mara");
  await press("Create");
  await sees("OK", page.getByRole("row", { name: /^mara/ }));
  assert.match(bench.read("syncs/mara.yaml"), /MERGE\nincrementalField: LAEDA,ERSDA\nschedule: 1h/);
  assert.match(bench.read("syncs/vbak.yaml"), /incrementalField: UPD_TMSTMP/);
});

test("an SLT queue becomes a stream", async () => {
  await bench.open("explore");
  await box("Object type").selectOption("slt");
  await box("SLT context").waitFor();
  await box("Select KNA1").check();
  await press("Create syncs");
  await box("Name for KNA1").fill("live");
  await press("Create");
  await sees("Streaming");
  await sees("just now", page.getByRole("row", { name: /^live/ }));
  await press("Pause: live");
  assert.match(bench.read("syncs/live.yaml"), /sapType: slt\nobj: KNA1\npollInterval: 1s/);
});

test("a function runs only on a second press", async () => {
  const calls = async () => (await (await fetch(`${bench.sandbox}/sandbox/counters`)).json()).calls;
  await bench.open("explore?source=erp&type=function");
  await page.getByRole("button", { name: /^TH_SERVER_LIST/ }).click();
  await press("Preview", "tab");
  await sees("This runs code in SAP");
  const before = (await calls()).TH_SERVER_LIST ?? 0;
  await press("Run TH_SERVER_LIST");
  await page.getByRole("cell").first().waitFor();
  assert.ok((await calls()).TH_SERVER_LIST > before);
});

test("the form makes a sync, and checks its filter while it is typed", async () => {
  await bench.open("edit");
  await box("Object").fill("customer master");
  await page.getByRole("option", { name: "KNA1" }).waitFor();
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("Enter");
  const note = page.locator(".field", { has: box("Filter") });
  await box("Filter").fill("ERDAT>=[TODA]");
  await sees("TODAY", note.locator(".wrong"));
  await box("Filter").fill("ERDATT>=[TODAY]");
  await sees("ERDATT", note.locator(".wrong"));
  await bench.picture("editor-error");
  await box("Filter").fill("ERDAT>=[ADDYEAR([TODAY], -50)]");
  await sees(/ERDAT.*\d{4}-?\d\d-?\d\d/, note.locator(".resolved"));
  await box("Dropped columns").fill("ORT");
  await page.getByRole("option", { name: "ORT01" }).click();
  await sees("Ready");
  await bench.picture("editor");
  await press("Save and run");
  await sees("OK", page.getByRole("heading", { name: "kna1" }));
  const { columns } = await bench.api("syncs/kna1/dataset");
  assert.ok(columns.length > 1 && !columns.some(({ name }) => name === "ORT01"));
});

test("switching modes loses no key and no comment, and shows no secret", async () => {
  bench.write("syncs/written.yaml", WRITTEN);
  while ((await bench.api("syncs/written")).name !== "written") await page.waitForTimeout(100);
  await bench.open("edit/written");
  await press("UPD_TMSTMP");
  await box("Filter").fill("VKORG=2000");
  await press("Advanced", "tab");
  const yaml = await box("YAML").inputValue();
  assert.ok(!yaml.includes("s3cret"));
  await box("YAML").fill(`${yaml}oops: [`);
  await press("Basic", "tab");
  await sees("The form needs valid YAML");
  await box("YAML").fill(`${yaml}pageSize: 900 # gently\n`);
  await sees("Ready");
  await sees(/VKORG = .2000/);
  await bench.picture("yaml");
  await press("Basic", "tab");
  await sees("pageSize");
  await press("Save");
  await sees("Saved written");
  const added = "incrementalField: UPD_TMSTMP\ntransactionType: MERGE\npageSize: 900 # gently\n";
  assert.equal(bench.read("syncs/written.yaml"), WRITTEN.replace("1000", "2000") + added);
});

test("a file that changed meanwhile is not overwritten", async () => {
  await bench.open("edit/written");
  await box("Filter").fill("VKORG=3000");
  bench.write("syncs/written.yaml", table("VBAK", "filter: VKORG=4000\n"));
  await press("Save");
  await sees("has changed since it was opened");
  await press("Discard my changes");
  await page.locator('input[value="VKORG=4000"]').waitFor();
  assert.match(bench.read("syncs/written.yaml"), /4000/);
});

test("an edit that would reach other keys is refused, and the form shows the file again", async () => {
  const aliased = table("VBAK", "enabled: false\npollInterval: &often 1h\noverlap: *often\n");
  bench.write("syncs/written.yaml", aliased);
  await bench.open("edit/written");
  await box("Poll interval").fill("2h");
  await sees("without touching other keys");
  await press("Basic", "tab");
  await sees("Ready");
  assert.equal(await box("Poll interval").inputValue(), "1h");
});

test("the form sets a BEx query's options", async () => {
  await bench.open("edit");
  await box("Object type").selectOption("bex");
  await box("Technical names").check();
  await box("Read in slices").check();
  await box("Member limit").fill("50");
  await bench.picture("bex");
  await press("Advanced", "tab");
  const options = /technicalNames: true\nbexSettings: \{bexPaging: true, bexMemberLimit: 50\}/;
  assert.match(await box("YAML").inputValue(), options);
});
