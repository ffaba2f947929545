// Runs the client for the Go tests in internal/test/e2e. Each connection is one loop. Its first
// line says which, and each later line is a call that gets one line in answer. The loop moves only
// when it is told to, so a Go test that stops reading is a slow loop.

import { createServer } from "node:net";
import { createInterface } from "node:readline";
import { mirror, stream, watch } from "pgfeed";
import { WebSocket } from "ws";

/** @type {Record<string, {open: (url: string, options: any) => AsyncGenerator<any>, show: (value: any) => unknown}>} */
const loops = {
  stream: { open: stream, show: (message) => message.json },
  mirror: { open: mirror, show: ({ rows, rebuilt, changed }) => ({ rows: Object.fromEntries(rows), rebuilt, changed }) },
  watch: {
    open: watch,
    show: (batch) => batch.items.map((/** @type {import("pgfeed").Item} */ item) => item.json),
  },
};

/** @param {import("node:net").Socket} test */
async function serve(test) {
  const stop = new AbortController();
  test.on("error", () => {}).on("close", () => stop.abort());
  /** @type {(event: string, value?: unknown) => void} */
  const report = (event, value) => {
    // The answers that are ready go in one write.
    test.cork();
    process.nextTick(() => test.uncork());
    test.write(`${JSON.stringify({ event, value })}\n`);
  };
  /** @type {string[]} */
  const retries = [];
  const onRetry = (/** @type {import("pgfeed").PgfeedError} */ error) => retries.push(error.code);

  let loop, iterator, current;
  for await (const line of createInterface({ input: test })) {
    const command = JSON.parse(line);
    try {
      if (!loop || !iterator) {
        loop = loops[command.loop];
        const needsSocket = command.loop === "watch" || command.options?.transport === "websocket";
        iterator = loop.open(command.url, { ...command.options, ...(needsSocket && { WebSocket }), signal: stop.signal, onRetry });
      } else if (command === "next") {
        current = (await iterator.next()).value;
        report(current ? "value" : "done", current && loop.show(current));
      } else if (command === "retries") {
        report("ok", retries.splice(0));
      } else if (Array.isArray(command)) {
        report("ok", await current[command[0]](command[1]));
      } else if (command === "abort") {
        report("ok", stop.abort());
      } else {
        report("ok", await (command === "return" ? iterator.return(undefined) : current[command]()));
      }
    } catch (error) {
      report("error", { type: "error", ...Object(error), message: String(error) });
    }
  }
  await iterator?.return(undefined);
}

const server = createServer({ noDelay: true }, (test) => serve(test).catch(() => test.destroy()));
server.listen(0, "127.0.0.1", () => console.log(`127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`));
