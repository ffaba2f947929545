import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { condition, mirror, stream } from "pgfeed";
import { WebSocket, WebSocketServer } from "ws";
import { MirrorStore } from "../src/mirror-store.js";
import { hold, mock, retryLog, trace } from "./mock.js";

/**
 * @param {import("node:test").TestContext} t
 * @param {(message: any, reply: (...answers: object[]) => void) => unknown} answer
 */
async function mockSockets(t, answer) {
  const { server, base } = await mock(t);
  /** @type {any[][]} What each socket has sent. */
  const heard = [];
  new WebSocketServer({ server }).on("connection", (socket, request) => {
    assert.equal(request.url, "/wax/stream");
    t.after(() => socket.terminate());
    /** @type {any[]} */
    const own = [];
    heard.push(own);
    socket.on("message", (json) => {
      const message = JSON.parse(String(json));
      own.push(message);
      answer(message, (...answers) => answers.forEach((one) => socket.send(JSON.stringify({ ...one, subscription: message.subscription }))));
    });
  });
  return { base, heard };
}

const signed = (/** @type {object} */ claims) => `e30.${Buffer.from(JSON.stringify(claims)).toString("base64url")}.x`;
const subscribed = { type: "subscribed", cursor: "0" };
const live = (/** @type {string} */ cursor) => ({ type: "progress", live: true, cursor });
const change = (/** @type {number} */ id) => ({ type: "change", table: "t", op: "insert", key: { id: String(id) }, data: { id }, cursor: `c${id}` });

test("the streams of one user share a socket, and no other user's", async (t) => {
  const { base, heard } = await mockSockets(t, ({ type }, reply) => type === "subscribe" && reply(subscribed));
  const exp = Math.floor(Date.now() / 1000) + 3600;
  const tokens = [{ sub: "ann", exp }, { sub: "ann", exp: exp + 1, jti: "2" }, { sub: "bob", exp }].map(signed);
  const loops = tokens.map((token) => stream(base, { token, WebSocket }));
  for (const loop of loops) assert.equal((await loop.next()).value?.json, JSON.stringify(subscribed));
  assert.deepEqual(heard.map((own) => own.map((message) => message.token ?? message.type)), [[tokens[0], "subscribe", tokens[1], "subscribe"], [tokens[2], "subscribe"]]);
  for (const loop of loops) await loop.return();
});

test("a token is renewed on its socket before it expires", async (t) => {
  const renewal = new EventTarget();
  const { base, heard } = await mockSockets(t, ({ type }, reply) => (type === "subscribe" ? reply(subscribed) : renewal.dispatchEvent(new Event("token"))));
  const loop = stream(base, { token: () => signed({ sub: "ann", exp: Date.now() / 1000 + 1 }), WebSocket });
  await loop.next();
  await once(renewal, "token");
  assert.deepEqual(heard.map((own) => own.map((message) => message.type)), [["token", "subscribe", "token"]]);
  await loop.return();
});

test("a stream that its loop has left behind resumes unseen, and holds up no other", async (t) => {
  const large = Array.from({ length: 12 }, (_, i) => ({ ...trace(String(i + 1)), data: "x".repeat(1 << 20) }));
  const { base, heard } = await mockSockets(t, ({ type, from, cursor }, reply) => type === "subscribe" && reply(subscribed, ...(from ? large.slice(Number(cursor ?? 0)) : [])));
  const { codes, onRetry } = retryLog();
  const slow = stream(`${base}?from=oldest`, { WebSocket, onRetry });
  await slow.next();
  const other = stream(base, { WebSocket });
  await other.next();
  for (const { cursor } of large) assert.equal((await slow.next()).value?.cursor, cursor);
  assert.ok(heard[0].some((message) => message.cursor));
  assert.deepEqual(codes, []);
  await Promise.all([slow.return(), other.return()]);
});

test("a server whose WebSocket cannot be reached is read by server-sent events", async (t) => {
  const { server, base } = await mock(t, hold(subscribed, live("1")), hold(subscribed, change(1), { type: "commit", cursor: "2" }, live("2")));
  server.on("upgrade", (_, socket) => socket.destroy());
  const copy = mirror(base, { WebSocket });
  await copy.next();
  await copy.synced();
  assert.deepEqual([...copy.rows.keys()], ["1"]);
  await copy.return();
});

test("a loop's body can wait for a sync, and then hears of all that has changed", async (t) => {
  const commit = { type: "commit", cursor: "9" };
  const { base } = await mockSockets(t, ({ type, id }, reply) => {
    if (type === "subscribe") reply(subscribed, live("0"));
    if (type === "sync") reply(change(1), commit, change(2), commit, { type: "synced", id });
  });
  const copy = mirror(base, { WebSocket });
  for await (const { rebuilt, changed } of copy) {
    if (!rebuilt) {
      assert.deepEqual(changed, ["1", "2"]);
      break;
    }
    await copy.synced();
    assert.equal(copy.rows.size, 2);
  }
  await assert.rejects(copy.synced(), /has ended/);
});

test("a saved mirror resumes, shows nothing that the server refuses, and empties itself", async (t) => {
  const refusal = (/** @type {string} */ code) => ({ type: "error", code, message: "no", retry: false });
  const answers = [
    [subscribed, change(1), live("saved")],
    [subscribed, change(2), { type: "commit", cursor: "2" }, live("2"), refusal("forbidden")],
    [refusal("generation_changed")],
    [subscribed, live("0")],
    [subscribed, live("0")],
  ];
  const { base, heard } = await mockSockets(t, ({ type }, reply) => type === "subscribe" && reply(...(answers.shift() ?? [])));
  const first = mirror(base, { WebSocket });
  assert.equal(first.save(), null);
  await first.next();
  const saved = JSON.parse(JSON.stringify(first.save()));
  await first.return();

  const resumed = mirror(base, { WebSocket, saved });
  assert.deepEqual([...((await resumed.next()).value?.rows.keys() ?? [])], ["1", "2"]);
  assert.equal((await resumed.next()).value?.rows.size, 0);
  await assert.rejects(resumed.next(), { code: "forbidden" });
  assert.equal(resumed.save(), null);
  for (const url of [base, `${base}?tables=other`]) {
    const fresh = mirror(url, { WebSocket, saved });
    assert.equal((await fresh.next()).value?.rows.size, 0);
    await fresh.return();
  }
  assert.deepEqual(heard.flat().filter(({ type }) => type === "subscribe").map(({ cursor }) => cursor?.[0]), [undefined, "saved", "saved", undefined, undefined]);
});

test("a mirror that cannot start again after a change of access empties itself", async (t) => {
  const changed = { type: "error", code: "generation_changed", field: "token", message: "changed", retry: false };
  const away = { type: "error", code: "unavailable", message: "away", retry: true };
  const answers = [[subscribed, change(1), live("1"), changed], [subscribed, change(2), live("2"), changed], [away], [subscribed, change(3), live("3")]];
  const { base } = await mockSockets(t, ({ type }, reply) => type === "subscribe" && reply(...(answers.shift() ?? [])));
  const copy = mirror(base, { WebSocket });
  for (const keys of [["1"], ["2"], [], ["3"]]) assert.deepEqual([...((await copy.next()).value?.rows.keys() ?? ["ended"])], keys);
  await copy.return();
});

test("a store waits to be subscribed before it syncs, fails on an expired token, and resumes with the next", async (t) => {
  const expired = { type: "error", code: "token_expired", message: "expired", retry: true };
  const { base, heard } = await mockSockets(t, ({ type, id, cursor }, reply) => {
    if (type === "subscribe") reply(subscribed, change(cursor ? 2 : 1), live(cursor ? "2" : "1"));
    if (type === "sync") reply({ type: "synced", id }, expired);
  });
  let token = "first";
  const store = new MirrorStore(base, "key", () => ({ token, WebSocket }));
  const states = new EventTarget();
  const becomes = async (/** @type {string} */ status) => {
    while (store.read().status !== status) await once(states, "change");
  };
  const synced = store.read().synced();
  t.after(store.subscribe(() => states.dispatchEvent(new Event("change"))));
  await synced;
  assert.equal(store.read().rows.size, 1);
  await becomes("failed");
  token = "second";
  store.renew();
  await becomes("live");
  assert.deepEqual([...store.read().rows.keys()], ["1", "2"]);
  assert.equal(heard.flat().filter(({ type }) => type === "subscribe").length, 2);
});

test("a condition keeps its values values", () => {
  const built = condition`a = ${"x' OR 'x'='x"} AND b IN (${[1, -2n, null]}) AND ${condition`c OR d < ${new Date(0)}`} AND e = 'it''s'`;
  assert.equal(String(built).replace(/ +/g, " "), "a = 'x'' OR ''x''=''x' AND b IN ( 1, -2, NULL ) AND (c OR d < '1970-01-01T00:00:00.000Z' ) AND e = 'it''s'");
  assert.throws(() => condition`a = '${"x"}'`, /within quotes/);
  assert.throws(() => condition`a = ${2 ** 60}`, /not an exact number/);
  assert.throws(() => condition`a = ${/** @type {any} */ ({})}`, TypeError);
  assert.throws(() => condition(/** @type {any} */ ("a = 1")), /is a tag/);
});
