// Usage: widget.mjs chat URL, or widget.mjs voice URL MICROPHONE.wav
import assert from "node:assert/strict";
import { createServer } from "node:http";
import { launch } from "./browser.mjs";

const [scenario, url, microphone] = process.argv.slice(2);

// The page is on an origin of its own, as a customer's would be.
const html = `<!doctype html><body><script src="${url}/widget.js" data-token="t" async></script>`;
await using site = createServer((_, response) => response.setHeader("content-type", "text/html").end(html));
await new Promise((resolve) => site.listen(0, "127.0.0.1", resolve));
await using browser = await launch(microphone);
const page = await browser.newPage();
const errors = [];
page.on("pageerror", (error) => errors.push(error));
const press = (name) => page.getByRole("button", { name, exact: true }).click();
const shown = (text) => page.getByRole("log").getByText(text, { exact: true }).waitFor();

async function chat() {
  const markup = `<img src=x onerror="throw 1">`;
  await press("Chat");
  await shown("Pick one.");
  await page.getByLabel("Message").and(page.locator(":focus")).waitFor();
  await press("<b>Bold</b>");
  await shown("<script>throw 2</script> is text.");
  await page.keyboard.type(markup);
  await page.keyboard.press("Enter");
  await shown("Go on, I am listening.");
  const before = await page.getByRole("log").locator("p").allTextContents();
  assert.deepEqual(before.slice(1, 4), ["<b>Bold</b>", "<script>throw 2</script> is text.", markup]);

  await page.reload();
  await press("Chat");
  await shown(markup);
  assert.deepEqual(await page.getByRole("log").locator("p").allTextContents(), before);
  assert.equal(await page.getByRole("log").locator("img, script, b").count(), 0);
  assert.equal(await page.getByRole("button", { name: "Call" }).count(), 0);
  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: "Chat", expanded: false }).and(page.locator(":focus")).waitFor();
}

async function voice() {
  const echoed = [];
  page.on("websocket", (socket) =>
    socket.on("framesent", ({ payload }) => payload.includes("marker") && echoed.push(payload)),
  );
  await press("Chat");
  await press("Call");
  await page.getByText("Listening.").waitFor();
  // The agent hangs up once it has heard the microphone and its goodbye has been played.
  await page.getByText("The call has ended.").waitFor();
  assert.ok(echoed.length > 0, "what was played was acknowledged");
}

await page.goto(`http://localhost:${site.address().port}/`);
await { chat, voice }[scenario]();
assert.deepEqual(errors, []);
