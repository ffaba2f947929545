import assert from "node:assert/strict";
import { test } from "node:test";
import { applyMessage, mirror } from "pgfeed";
import { cut, hold, mock, refuse, retryLog } from "./mock.js";
import { pick, seeded } from "./seeds.js";

const subscribed = { type: "subscribed", cursor: "c" };
const live = { type: "progress", cursor: "c", live: true };
const behind = { ...live, live: false };
const commit = { type: "commit", cursor: "c" };

/** @type {(op: string, id: string, data?: unknown) => object} */
const change = (op, id, data = null) => ({ type: "change", cursor: "c", table: "public.a", op, key: { id }, data });

const losses = [
  { type: "reset", cursor: "c", reason: "it was truncated" },
  { type: "schema", cursor: "c" },
  { type: "error", code: "history_unavailable", retry: false },
  { type: "error", code: "generation_changed", retry: false },
  { type: "error", code: "bad_request", field: "cursor", message: "cursor: it is damaged", retry: false },
];

seeded("a mirror shows whole snapshots and whole transactions only", async (random, t) => {
  t.mock.method(Math, "random", () => 0);
  /** @type {Map<string, number>} */
  let table = new Map();
  /** @type {Map<string, number>[]} */
  const want = [];
  const write = () =>
    Array.from({ length: 1 + random(4) }, () => {
      const id = String(random(8));
      if (random(3) > 0) return change("update", id, table.set(id, random(1e6)).get(id));
      table.delete(id);
      return change("delete", id);
    });

  const answers = [];
  /** @type {boolean[]} */
  const resumes = [];
  for (const loss of losses) {
    table = new Map();
    write();
    const messages = [subscribed, ...[...table].map(([id, row]) => change("snapshot", id, row)), behind, ...write(), commit];
    resumes.push(false);
    // Without this, the loss comes before the snapshot is whole.
    if (loss === losses[0] || random(3) > 0) {
      messages.push(live);
      want.push(new Map(table));
      for (let count = random(6); count > 0; count--) {
        const [first, ...rest] = write();
        messages.push(first, behind);
        if (random(4) === 0) {
          answers.push(cut(...messages.splice(0, Infinity, subscribed)));
          resumes.push(true);
        }
        messages.push(...rest, commit);
        want.push(new Map(table));
      }
    }
    answers.push(hold(...messages, ...write(), loss));
  }

  const { base, requests } = await mock(t, ...answers);
  /** @type {ReadonlyMap<string, number>} */
  let held = new Map();
  /** @type {Map<string, number>[]} */
  const seen = [];
  const onRetry = () => assert.deepEqual(held, seen.at(-1));
  await assert.rejects(async () => {
    for await (const { rows, rebuilt, changed } of mirror(base, { onRetry })) {
      const last = seen.at(-1) ?? new Map();
      const differing = [...last.keys(), ...rows.keys()].filter((key) => last.get(key) !== rows.get(key));
      assert.ok(rebuilt || differing.every((key) => changed.includes(key)));
      assert.ok(seen.length === 0 || rows === held);
      seen.push(new Map((held = rows)));
    }
  }, { code: "unscripted" });
  assert.deepEqual(seen, want);
  assert.deepEqual(requests.map(({ body }) => "cursor" in body), [...resumes, false]);
});

test("a mirror tells of a stall, and of its end", async (t) => {
  const stall = { ...behind, stalled: true, reason: "a lock" };
  const row = { ...change("snapshot", "", "row"), key: { b: "2", a: "1" } };
  const { base } = await mock(t, hold(row, live, live, stall, stall, live, change("delete", "stranger"), commit, { type: "error", code: "forbidden", retry: false }));
  const { codes, onRetry } = retryLog();
  await assert.rejects(async () => {
    for await (const { rows, rebuilt, changed } of mirror(base, { onRetry })) codes.push(`${[...rows.keys()]} ${rebuilt} ${changed.length}`);
  }, { code: "forbidden" });
  assert.deepEqual(codes, ['["1","2"] true 0', "unavailable", '["1","2"] false 0', '["1","2"] false 0', " true 0"]);
});

test("a mirror that starts again still knows a gateway from a wrong URL", async (t) => {
  const { base } = await mock(t, hold(losses[0]), refuse(404, {}), hold(live));
  const copies = mirror(base);
  assert.equal((await copies.next()).value?.rebuilt, true);
  await copies.return();
});

test("a mirror refuses what would make it wrong", async (t) => {
  const { base } = await mock(t, hold(change("snapshot", "1"), { ...change("snapshot", "1"), table: "public.b" }));
  for (const query of ["ops=insert", "from=now", "cursor=c", "end_at=now"]) assert.throws(() => mirror(`${base}?${query}`), /leave this out/);
  await assert.rejects(mirror(base).next(), /one table/);
});

seeded("a list follows a chain through its forks", (random) => {
  /** @type {any[][]} The events of each block. */
  const chain = [];
  /** @type {any[]} */
  const events = [];
  const apply = (/** @type {any} */ message) => applyMessage(events, message);
  for (let step = 0; step < 300; step++) {
    if (random(5) === 0) {
      const block = Math.max(0, chain.length - random(5));
      assert.deepEqual(apply({ type: "fork", block_num: block, data: null }), chain.splice(block).flat());
    } else {
      const block = Array.from({ length: random(3) }, (_, seq) => ({ type: "trace", block_num: chain.length, seq, data: step }));
      chain.push(block);
      assert.deepEqual([...block, pick(random, [subscribed, live, commit])].flatMap(apply), []);
    }
    assert.deepEqual(events, chain.flat());
  }
});
