// Usage: console.mjs SCENARIO URL TOKEN [MICROPHONE.wav]
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { launch } from "./browser.mjs";

const [scenario, url, token, microphone] = process.argv.slice(2);
const MARKUP = `<img src=x onerror="throw 1">`;

await using browser = await launch(microphone);
const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
page.setDefaultTimeout(90_000);
const faults = [];
page.on("pageerror", (error) => faults.push(error.stack));
await page.exposeFunction("violated", (what) => faults.push(what));
await page.addInitScript(() =>
  addEventListener("securitypolicyviolation", (event) => violated(`${event.violatedDirective}: ${event.blockedURI}`)),
);

const { keyboard } = page;
const [log, state, main] = [page.getByRole("log"), page.getByLabel("State"), page.getByRole("main")];
const dialog = page.getByRole("dialog").last();
const rows = page.getByRole("list", { name: "Conversations" }).getByRole("link");
const button = (name, within = page) => within.getByRole("button", { name, exact: true });
const link = (name, within = page) => within.getByRole("link", { name, exact: true });
const shown = (within, text) => within.filter({ hasText: text }).first().waitFor();
const step = (kind) => page.locator(`.step[data-kind=${kind}]`);

async function enter(text) {
  await keyboard.type(text);
  await keyboard.press("Enter");
}

async function tabTo(target) {
  await target.waitFor();
  for (let presses = 0; !(await target.evaluate((it) => it === document.activeElement)); presses++) {
    assert.ok(presses < 60, `Tab does not reach ${target}`);
    await keyboard.press("Tab");
  }
}

async function pressByKeyboard(target) {
  await tabTo(target);
  await keyboard.press("Enter");
}

async function count(locator, wanted) {
  await locator.nth(wanted - 1).waitFor();
  await locator.nth(wanted).waitFor({ state: "detached" });
}

async function signIn(address, ...wrong) {
  await page.goto(`${url}/console/${address}`);
  for (const attempt of wrong) {
    await page.getByLabel("Admin token").fill(attempt);
    await keyboard.press("Enter");
    await shown(page.getByRole("alert"), "not the admin token");
  }
  await page.getByLabel("Admin token").fill(token);
  await keyboard.press("Enter");
  await link("Overview").waitFor();
}

/** A headless page is never hidden of itself. */
function hideTab(value) {
  return page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, value);
}

async function fitsAPhone() {
  await page.setViewportSize({ width: 360, height: 700 });
  const panes = page.locator("html, .scrolls");
  assert.deepEqual(await panes.evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth).length), 0);
  await page.setViewportSize({ width: 1280, height: 800 });
}

/** The bank, with no mouse. Prints the saved test's file. */
async function chat() {
  await signIn("", "a guess");
  await pressByKeyboard(button("New chat"));
  await shown(log, "Welcome to Harbor Bank");
  await enter("I lost my debit card");
  await shown(log, "four digit PIN");
  await shown(state.getByRole("listitem"), /verify_pin.*active.*main › ask/);
  await shown(state.getByRole("listitem"), /statement skill.*shut.*project.verified is false/);
  await enter("4821");
  await shown(state, "Awaits a yes to run block_card");
  await shown(state.getByRole("listitem"), /statement skill.*open/);
  await shown(state, /project.verified\s*true/);
  await log.getByText("[private]").waitFor();
  await page.locator(".unsent > *").waitFor({ state: "detached" });
  assert.doesNotMatch(await main.innerText(), /4821/);
  await fitsAPhone();

  await pressByKeyboard(link("block_card", state));
  await shown(page.locator(".graph [aria-current=step]"), "execute_tool");
  await pressByKeyboard(page.getByRole("link", { name: "Verify the PIN" }));
  await shown(page.locator(".graph .exit"), "if session.project.verified");
  assert.equal(await page.locator(".graph .node").count(), 5);
  assert.equal(await page.locator(".graph .edge").count(), 6, "four that are written, and two to the step below");
  assert.equal(await page.locator(".graph .backward").count(), 1, "a wrong PIN leads back to the question");
  await fitsAPhone();

  await keyboard.press("1");
  await pressByKeyboard(button("Yes", log));
  await shown(log, "is now blocked");
  assert.ok(await button("No", log).first().isDisabled());
  await pressByKeyboard(button("Save as test"));
  await shown(dialog, 'tool_executed: "block_card"');
  console.log(await dialog.locator("code").first().textContent());
  await keyboard.press("Escape");
  await button("Save as test").and(page.locator(":focus")).waitFor();

  await keyboard.press("2");
  await rows.waitFor();
  assert.deepEqual(await page.getByRole("option").allTextContents(), ["All channels", "console"]);
  await keyboard.press("/");
  await keyboard.press("ArrowDown");
  await keyboard.press("Enter");
  await shown(step("tool"), "check_pin");
  await keyboard.press("ArrowRight");
  await page.getByRole("region", { name: "Timeline" }).locator(":focus").waitFor();

  await keyboard.press("5");
  const turns = page.getByRole("figure", { name: "Turns" });
  await shown(turns, "turns 3");
  await turns.locator("rect.accent").first().waitFor();
  await tabTo(turns);
  for (let presses = 0; presses < 20; presses++) await keyboard.press("ArrowLeft");
  await shown(turns, /turns 0at \d/);
  await shown(page.getByRole("row"), /builtin.*up/);
  await fitsAPhone();

  await pressByKeyboard(button("Sign out"));
  await page.getByLabel("Admin token").waitFor();
}

/** A sender named `MARKUP` has said it, and each operation and the model have answered with it. */
async function timeline() {
  await signIn(`#/conversations/${encodeURIComponent(`rest:${MARKUP}`)}`);
  await shown(step("user"), MARKUP);
  await shown(step("bot"), `High water. ${MARKUP}`);
  assert.deepEqual(await step("skill_op").locator(".badge").allTextContents(), ["tool", "llm"]);
  await step("skill_op").first().locator("summary").click();
  await shown(step("skill_op").locator("pre"), "onerror");
  const spans = await page.getByLabel("Latency waterfall").locator("li > :first-child").allTextContents();
  assert.deepEqual(
    spans.filter((name) => name !== "model"),
    ["tides.echo", "tides.explain"],
  );
  assert.ok(spans.includes("model"));
  await button("Prompt").last().click();
  await shown(dialog, "You are brief.");
  await shown(dialog, MARKUP);
  assert.doesNotMatch(await dialog.innerText(), /project has changed/);
  assert.equal(await page.locator("main img, dialog img").count(), 0);
  await keyboard.press("Escape");
  await fitsAPhone();

  await page.getByLabel("Message as the agent").fill("An operator is here.");
  await keyboard.press("Enter");
  await shown(step("bot"), "An operator is here. by an operator");
  await step("skill_op").locator("pre").first().waitFor();

  await count(rows, 50);
  await button("Older").click();
  await count(rows, 53);
  await page.getByLabel("Live").check();
  await page.getByRole("searchbox").fill("high wat");
  await count(rows, 1);
  await shown(rows, MARKUP);
  await page.request.post(`${url}/webhooks/rest/webhook`, { data: { sender: "late", message: "Is it high water?" } });
  await count(rows, 2);

  const streamClosed = page.waitForEvent("requestfailed", (request) => request.url().endsWith("/api/events"));
  await hideTab(true);
  await streamClosed;
  await page.request.post(`${url}/webhooks/rest/webhook`, { data: { sender: "later", message: "High water yet?" } });
  await hideTab(false);
  await count(rows, 3);

  await button("Person's data…").click();
  const [download] = await Promise.all([page.waitForEvent("download"), button("Export").click()]);
  assert.equal(JSON.parse(readFileSync(await download.path())).conversations[0].sender_id, MARKUP);
  for (const answer of ["Cancel", "Delete"]) {
    await button("Delete…", dialog).click();
    await shown(dialog, "This deletes 1 conversation ");
    await button(answer, dialog).click();
  }
  await shown(dialog, "Deleted 1 conversation ");
  await shown(main, "There is no such conversation");
  await count(rows, 2);
}

async function changedPrompt() {
  await signIn("#/conversations/rest%3Alate");
  await button("Prompt").first().click();
  await shown(dialog, "The project has changed since this turn");
  await keyboard.press("Escape");

  await page.context().setOffline(true);
  await link("Skills").click();
  await shown(page.getByRole("alert"), "does not answer");
  assert.doesNotMatch(await main.innerText(), /no such skill/);
  await page.context().setOffline(false);
  await shown(page.getByRole("row"), "tides");
  await page.getByRole("alert").waitFor({ state: "hidden" });
}

async function catalog() {
  await signIn("#/tools");
  const secret = (name) => page.getByRole("listitem").filter({ hasText: name });
  await shown(secret("client_id"), "missing");
  assert.ok(await button("Connect account").isDisabled());
  assert.ok(await button("Test tides.forecast").isDisabled());

  await button("Set client_id").click();
  await enter("the-client-of-the-test");
  await shown(secret("client_id"), "configured");
  assert.doesNotMatch(await page.content(), /the-client-of-the-test/);
  await button("Connect account").click();
  const [consent] = await Promise.all([page.waitForEvent("popup"), dialog.getByRole("link").click()]);
  await consent.getByText("tides is connected").waitFor();
  await consent.close();
  // A headless page never loses the focus, so it is not told that it has it back.
  await page.evaluate(() => dispatchEvent(new Event("focus")));
  await shown(secret("account"), "configured");
  await fitsAPhone();

  await link("By operation").click();
  await shown(page.getByRole("row"), /tides.forecast.*ready/);
  await fitsAPhone();
  await button("Test tides.forecast").click();
  await dialog.getByLabel("harbour").fill(MARKUP);
  await dialog.getByLabel("days").fill("99");
  await dialog.getByLabel("unit").selectOption("feet");
  await dialog.getByLabel("marks").fill("north\nsouth\n");
  await dialog.getByLabel("offsets").fill("{north");
  await button("Run").click();
  await shown(dialog.getByRole("alert"), "not JSON");
  await dialog.getByLabel("offsets").fill('{"north": 2}');
  await button("Run").click();
  await dialog.getByLabel("days").and(page.locator("[aria-invalid]")).waitFor();
  await dialog.getByLabel("days").fill("3");
  await keyboard.press("Enter");
  const output = JSON.parse(await dialog.getByRole("status").locator("pre").textContent());
  const typed = { harbour: MARKUP, days: 3, unit: "feet", marks: ["north", "south"], offsets: { north: 2 } };
  assert.deepEqual(output, { ...typed, spring: false });
}

/** The microphone plays in a loop, so it talks over the long reply. */
async function talk() {
  await signIn("");
  await button("Talk").click();
  await shown(log, "Tell me about the tides.");
  await shown(log.locator("del"), "The end.");
  await page.getByLabel("Message").fill("This is typed.");
  await keyboard.press("Enter");
  await shown(log, "This is typed.");
  await button("Hang up").click();
  await shown(log, "The session ended");

  await link("Timeline").click();
  await shown(step("bot"), /The end\.\s*cut off/);
  await shown(page.getByLabel("Latency waterfall"), /recognition.*first audio/);
  await shown(page.getByLabel("Latency waterfall"), "model");

  const customer = await browser.newPage();
  await customer.goto(`${url}/widget/`);
  await button("Call", customer).click();
  await rows.filter({ hasText: /live.*browser_audio/ }).click();
  await shown(page.getByRole("heading"), "browser_audio");
  await shown(step("user"), "Tell me about the tides.");
  await customer.close();
  await shown(step("end"), "The user left");
  await page.waitForFunction(() => document.querySelector("audio")?.duration > 1);
}

try {
  await { chat, timeline, changedPrompt, catalog, talk }[scenario]();
  assert.deepEqual(faults, []);
} catch (error) {
  console.error(faults, await page.locator("body").innerText());
  throw error;
}
