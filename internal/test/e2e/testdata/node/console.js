// Uses the console in headless Chromium for a Go test. Each line in is a step and
// its arguments, and each line out is the step's value or its error.
export async function useConsole({ browser, page, patienceMs, lines, print }) {
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  page.setDefaultTimeout(patienceMs);

  // The page that was opened last. Requests may go only to it and to its prefix.
  let home = "";
  const faults = [];
  page.on("dialog", (dialog) => dialog.accept());
  page.on("pageerror", (error) => faults.push(`page error: ${error}`));
  page.on("console", (message) => {
    // Chromium logs each refusal, and the tests cause those on purpose.
    if (message.type() === "error" && !/^(Failed to load resource|WebSocket connection to)/.test(message.text())) faults.push(message.text());
  });
  page.on("response", (response) => response.status() === 404 && faults.push(`not found: ${response.url()}`));
  page.on("request", (request) => {
    const asked = request.url();
    const isOwn = asked === home || asked.startsWith(new URL("/wax/", home).href);
    if (!isOwn || asked.includes("access_token")) faults.push(`request for ${asked}`);
  });

  // Of several fields with one label, the last is the one that was just added.
  const field = (label) => page.getByLabel(label, { exact: true }).last();
  const steps = {
    open: async (url) => {
      await page.goto("about:blank");
      home = url;
      await page.goto(url);
    },
    leaveAndGoBack: async () => {
      await page.goto(new URL("/wax/healthz", home).href);
      await page.goBack();
    },
    // Runs a module in a page of another site, and returns the first change that it logs, or what it throws.
    runOn: async (url, code, typed) => {
      const other = await browser.newPage();
      other.on("dialog", (dialog) => dialog.accept(typed));
      await other.goto(url);
      const logged = other.waitForEvent("console", (message) => message.text().startsWith("change")).then((message) => message.text());
      const outcome = await Promise.race([logged, other.evaluate(`(async () => { ${code}\n })()`).catch(String)]);
      await other.close();
      return outcome;
    },
    // Opens further tabs, each of which subscribes, and returns the head that the last shows.
    openTabs: async (count) => {
      const tabs = [];
      for (let i = 0; i < Number(count); i++) {
        tabs.push(await page.context().newPage());
        await tabs[i].goto(home);
        await tabs[i].getByRole("button", { name: "Subscribe" }).click();
        await tabs[i].locator('#stream-state:text-is("Live")').waitFor({ timeout: patienceMs });
      }
      const head = await tabs.at(-1).locator('#head:not(:text-is("–"))').textContent();
      await Promise.all(tabs.map((tab) => tab.close()));
      return head;
    },
    hover: (selector) => page.hover(selector),
    fill: (label, text) => field(label).fill(text),
    choose: (label, option) => field(label).selectOption(option),
    tick: (label) => field(label).check(),
    click: (name) => page.getByRole("button", { name, exact: true }).click(),
    press: async (selector, ...keys) => {
      await page.focus(selector);
      for (const key of keys) await page.keyboard.press(key);
    },
    see: (selector) => page.locator(selector).first().waitFor(),
    resize: (width) => page.setViewportSize({ width: Number(width), height: 800 }),
    evaluate: (expression) => page.evaluate(expression),
    faults: () => faults.join("\n"),
  };

  for await (const line of lines) {
    const [step, ...args] = JSON.parse(line);
    try {
      print(JSON.stringify({ value: String(await steps[step](...args)) }));
    } catch (error) {
      print(JSON.stringify({ error: `${error}\n${faults.join("\n")}\n${await page.innerText("body")}` }));
    }
  }
}
