// Drives the page of `appa ui` in headless Chromium. Arguments: the page's URL, the runtime's, and a folder for screenshots.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const { chromium } = require("../../../../.tools/browser/node_modules/playwright-core");

const [url, runtime, screenshots] = process.argv.slice(2);

async function check(browser) {
  const page = await browser.newPage({ viewport: { width: 1500, height: 760 } });
  page.setDefaultTimeout(120_000);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin === new URL(url).origin || faults.push(request.url()));
  const open = (name) => page.locator(".family", { hasText: name }).click();
  const detail = (text) => page.locator("#detail", { hasText: text }).waitFor();

  await page.goto(url);
  await detail("requires audience contains emails($to)");
  assert.ok(!page.url().includes("key"));
  const heights = await page.locator("#overview .band").evaluateAll((bands) => bands.map((band) => band.offsetHeight));
  assert.equal(heights.length, 4);
  assert.ok(heights.every((height, i) => i === 0 || height < heights[i - 1]), `the label's band does not narrow: ${heights}`);
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${screenshots}/ui-${colorScheme}.png` });
  }
  await page.locator(".row", { hasText: "authorized" }).click();
  await detail("lead · approved");

  const event = { protocol: 1, adapter: "generic", event: "tool_call", root_id: "support-4821", tool: "mcp/docs/read", arguments: { path: "/just-now" } };
  await fetch(runtime + "/hook", { method: "POST", body: JSON.stringify(event) });
  await page.locator(".row", { hasText: "/just-now" }).waitFor();

  const sent = '{"id":12345678901234567890,"id":"\u{e0100}"}';
  await fetch(runtime + "/hook", { method: "POST", body: JSON.stringify({ ...event, call_id: "odd", arguments: "ARGS" }).replace('"ARGS"', sent) });
  await page.locator(".row", { hasText: "12345678901234567890" }).click();
  await detail('"id": 12345678901234567890, "id": "\\udb40\\udd00"');

  await open("<b>markup</b>");
  await detail("<img src=x onerror=");
  assert.equal(await page.locator("body img, body script, h2 b, .family b b").count(), 0);
  assert.equal(await page.title(), "APPA");

  const started = Date.now();
  await open("nightly-index");
  await page.locator(".row", { hasText: "/docs/" }).filter({ hasText: /\/docs\/\d+\.md/ }).first().waitFor();
  const firstRows = Date.now() - started;
  await detail("/docs/29999.md");
  console.log(`30,000 calls: first rows after ${firstRows} ms, all after ${Date.now() - started} ms`);
  assert.ok((await page.locator(".row").count()) < 100);
  assert.deepEqual(faults, []);

  await page.locator("#find input").fill("nobody");
  await page.keyboard.press("Enter");
  assert.match(await page.locator("#find input:invalid").evaluate((input) => input.validationMessage), /no trajectory is named "nobody"/);
  await page.locator("#find input").fill("support");
  await page.keyboard.press("Enter");
  await page.locator("#title", { hasText: "support-4821" }).waitFor();
}

(async () => {
  const browser = await chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic"],
  });
  try {
    await check(browser);
  } finally {
    await browser.close();
  }
})();
