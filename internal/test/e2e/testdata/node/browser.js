// Runs a script in a page of headless Chromium, and prints what the page logs.
// Each connection gets a page with a profile of its own, and its first line says what to do with it.
import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";
import { useConsole } from "./console.js";

const [executablePath] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, handleSIGTERM: false, args: ["--disable-quic"] });
process.on("SIGTERM", () => browser.close().then(() => process.exit()));

async function serve(test, print) {
  const lines = createInterface({ input: test }).on("error", () => {})[Symbol.asyncIterator]();
  const closed = new Promise((resolve) => test.on("close", resolve));
  const { url, script, patienceMs } = JSON.parse((await lines.next()).value);
  const page = await (await browser.newContext()).newPage();
  closed.then(() => page.context().close()).catch(() => {});
  if (!url) return useConsole({ browser, page, patienceMs, lines, print });

  page.on("console", (message) => print(message.text()));
  page.on("pageerror", (error) => print(`page error: ${error}`));
  await page.goto(url, { timeout: patienceMs });
  await page.evaluate(`(async () => { ${script}\n })()`);
}

const server = createServer({ noDelay: true }, (test) => {
  test.on("error", () => {});
  serve(test, (text) => test.write(`${text}\n`)).catch((error) => test.end(`${error}\n`));
});
server.listen(0, "127.0.0.1", () => console.log(`127.0.0.1:${server.address().port}`));
