import assert from "node:assert/strict";
import { getEventListeners, once } from "node:events";
import { test } from "node:test";
import { stream } from "pgfeed";
import { cut, hold, mock, refuse, reply, retryLog, trace } from "./mock.js";

const subscribed = { type: "subscribed", cursor: "s" };
const end = { type: "end", cursor: "e" };
const expired = { type: "error", code: "token_expired", retry: true };

/** @param {AsyncIterable<import("pgfeed").Message>} messages */
async function cursorsOf(messages) {
  let cursors = "";
  for await (const { cursor } of messages) cursors += cursor;
  return cursors;
}

test("the subscription goes in the body, and the token in a header", async (t) => {
  const { base, requests } = await mock(t, cut(end));
  const request = { tables: ["a", "b"], "where.x": ["a,b", ' "x"', "", 7, 2n ** 64n, true], irreversible: true };
  await cursorsOf(stream(` ${base.replace("http", "WS")}/stream/?where.y=1,2&where.y=3&tables=c&access_token=a+b\n`, { request, cursor: "c" }));
  const body = {
    "where.y": ["1,2", "3"],
    tables: ["a", "b"],
    "where.x": ['"a,b"', '" ""x"""', '""', '"7"', '"18446744073709551616"', '"true"'],
    irreversible: ["true"],
    cursor: ["c"],
  };
  assert.deepEqual(requests, [{ method: "POST", url: "/wax/stream", authorization: "Bearer a+b", body }]);
});

test("a mistake is an error at once, never a wider filter, and shows no token", () => {
  /** @type {any[]} */
  const mistakes = [
    ...[undefined, null, [], [undefined], new Array(1), NaN, 2 ** 53, {}, new Date()].map((value) => ({ request: { "where.x": value } })),
    { request: { accounts: undefined } },
    { request: new URLSearchParams("accounts=a") },
    { where: { x: 1 } },
    { token: "secret\nsecret" },
    { silenceMs: Infinity },
  ];
  const isDiscreet = (/** @type {any} */ error) => error instanceof TypeError && !/secret/.test(error.message) && !error.cause;
  for (const options of mistakes) assert.throws(() => stream("127.0.0.1:1/wax", options), isDiscreet);
  assert.throws(() => stream("127.0.0.1:1/wax", /** @type {any} */ ({ request: { "where.x": ["a", null] } })), /NULL matches nothing/);
  for (const url of ["ftp://127.0.0.1/wax", "http://[/wax", "/wax", "http://me:secret@127.0.0.1/wax"]) {
    assert.throws(() => stream(`${url}?access_token=secret`), isDiscreet);
  }
});

test("it resumes after the last whole message, with the same end", async (t) => {
  const torn = (/** @type {import("node:http").ServerResponse} */ response) => {
    hold({ ...subscribed, end_at: 0 }, trace("1"))(response);
    response.end('data: {"type":"trace","cursor":"2"}');
  };
  const { base, requests } = await mock(t, torn, cut(subscribed, trace("2"), end));
  assert.equal(await cursorsOf(stream(`${base}?end_at=now`)), "s1s2e");
  assert.deepEqual(requests.map(({ body }) => body), [{ end_at: ["now"] }, { end_at: ["0"], cursor: ["1"] }]);
});

test("pauses grow until a stream gets somewhere", async (t) => {
  t.mock.method(Math, "random", () => 0);
  const { base } = await mock(t, reply(503), cut(subscribed), cut(subscribed), cut(subscribed, trace("1")), cut(end));
  const { pauses, onRetry } = retryLog();
  await cursorsOf(stream(base, { onRetry }));
  assert.deepEqual(pauses, [50, 75, 113, 50]);
});

test("a lasting error has the server's fields", async (t) => {
  const pruned = { code: "history_unavailable", message: "gone", retry: false, oldest: 7 };
  const lost = { code: "generation_changed", message: "lost", retry: false, table: "public.a" };
  const { base } = await mock(t, refuse(410, pruned), hold(subscribed, { type: "error", ...lost }));
  await assert.rejects(cursorsOf(stream(base)), { name: "PgfeedError", ...pruned });
  await assert.rejects(cursorsOf(stream(base)), lost);
});

test("an answer that is not pgfeed's lasts only before the first connection", async (t) => {
  const foreign = [reply(404), reply(200, "<html>"), reply(403, '{"type":"error","code":"denied"}'), reply(302, "", { Location: "/wax/stream" })];
  for (const answer of foreign) {
    await assert.rejects(cursorsOf(stream((await mock(t, answer)).base)), { code: "bad_response", retry: false });
  }
  const { base, requests } = await mock(t, reply(429), cut(trace("1")), ...foreign, cut(end));
  assert.equal(await cursorsOf(stream(base)), "1e");
  assert.ok(requests.every(({ method }) => method === "POST"));
});

test("an expired token is renewed at once, and a fixed one is the end", async (t) => {
  const { base, requests } = await mock(t, hold(trace("1"), expired), refuse(401, expired), cut(end), hold(trace("1"), expired));
  const tokens = [() => "a", () => "b", () => Promise.reject(new Error("the backend is away")), () => undefined, async () => "c"];
  const { codes, pauses, onRetry } = retryLog();
  assert.equal(await cursorsOf(stream(base, { token: () => /** @type {any} */ (tokens.shift())(), onRetry })), "1e");
  assert.deepEqual(codes, ["token_expired", "token_expired", "token_failed", "token_failed"]);
  assert.deepEqual(pauses.map((ms) => ms > 0), [false, true, true, true]);
  assert.deepEqual(requests.map(({ authorization, body }) => `${authorization} ${body.cursor}`), ["Bearer a undefined", "Bearer b 1", "Bearer c 1"]);
  await assert.rejects(cursorsOf(stream(base, { token: "a" })), { code: "token_expired", retry: false });
});

test("a loop that does not read holds the server back", async (t) => {
  const count = 1000;
  let sent = 0;
  const { base } = await mock(t, async (response) => {
    for (; sent < count; sent++) {
      if (!hold({ ...trace("1"), data: "x".repeat(100_000) })(response)) await once(response, "drain");
    }
    cut(end)(response);
  });
  const messages = stream(base);
  await messages.next();
  // The server shares this event loop, so it has filled every buffer once it stands still for many turns.
  for (let still = 0; still < 1000; ) {
    const before = sent;
    await new Promise(setImmediate);
    still = sent === before ? still + 1 : 0;
  }
  assert.ok(sent < count / 2, `the server got ${sent} messages ahead`);
  assert.equal(await cursorsOf(messages), `${"1".repeat(count - 1)}e`);
});

test("leaving the loop or aborting it hangs up, and nothing more is yielded", async (t) => {
  for (const aborts of [false, true]) {
    /** @type {Promise<unknown> | undefined} */
    let closed;
    const { base } = await mock(t, (response) => {
      closed = once(response, "close");
      hold(trace("1"), trace("2"))(response);
    });
    const stop = new AbortController();
    const messages = stream(base, { signal: stop.signal });
    await messages.next();
    if (aborts) stop.abort(new Error("enough"));
    else await messages.return();
    await closed;
    if (aborts) await assert.rejects(messages.next(), /enough/);
    assert.equal(getEventListeners(stop.signal, "abort").length, 0);
  }
});

test("an abort ends a pause and a wait", async (t) => {
  const [pausing, waiting] = [new AbortController(), new AbortController()];
  const { base, requests } = await mock(t, reply(503), () => waiting.abort());
  await assert.rejects(cursorsOf(stream(base, { signal: pausing.signal, onRetry: () => pausing.abort() })), { name: "AbortError" });
  await assert.rejects(cursorsOf(stream(base, { signal: waiting.signal })), { name: "AbortError" });
  assert.equal(requests.length, 2);
});

test("a replay lets other tasks run", async (t) => {
  const { base } = await mock(t, cut(...Array.from({ length: 20 }, () => trace("1")), end));
  let hasRun = false;
  let ranBefore = 0;
  for await (const { type } of stream(base)) {
    if (type === "trace") setImmediate(() => (hasRun = true));
    if (hasRun) ranBefore++;
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4);
  }
  assert.ok(ranBefore > 0);
});
