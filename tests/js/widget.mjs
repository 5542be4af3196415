// Usage: widget.mjs chat URL, or widget.mjs voice URL MICROPHONE.wav
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createServer } from "node:http";
import { chromium } from "playwright-core";

const [scenario, url, microphone] = process.argv.slice(2);

// The page is on an origin of its own, as a customer's would be.
const html = `<!doctype html><body><script src="${url}/widget.js" data-token="t" async></script>`;
const site = createServer((_, response) => response.setHeader("content-type", "text/html").end(html));
await new Promise((resolve) => site.listen(0, "127.0.0.1", resolve));
const browser = await chromium.launch({
  executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
  args: ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"].concat(
    microphone ? `--use-file-for-fake-audio-capture=${microphone}` : [],
  ),
});
const page = await browser.newPage();
const errors = [];
page.on("pageerror", (error) => errors.push(error));
const press = (name) => page.getByRole("button", { name, exact: true }).click();
const shown = (text) => page.getByRole("log").getByText(text, { exact: true }).waitFor();

async function chat() {
  const markup = `<img src=x onerror="throw 1">`;
  await press("Chat");
  await shown("Pick one.");
  await press("<b>Bold</b>");
  await shown("<script>throw 2</script> is text.");
  await page.getByLabel("Message").fill(markup);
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

try {
  await page.goto(`http://localhost:${site.address().port}/`);
  await { chat, voice }[scenario]();
  assert.deepEqual(errors, []);
} finally {
  await browser.close();
  site.close();
}
