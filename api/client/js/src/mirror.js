import { Dialer } from "./dialer.js";
import { PgfeedError, stalled } from "./error.js";
import { follow } from "./stream.js";
import { parseTarget } from "./target.js";

/** @import { Change, Message } from "./messages.js" */

// Any of these would leave the copy incomplete.
const RESERVED_NAMES = ["from", "cursor", "after_seq", "after_time", "generation", "end_at", "ops", "include"];

/** @typedef {Omit<import("./stream.js").StreamOptions, "cursor">} MirrorOptions */

/**
 * @template Row
 * @typedef {object} Copy
 * @property {ReadonlyMap<string, Row>} rows The same map each time, by primary key. A key of
 *   several columns is the JSON array of their strings, in the order of the columns' names.
 * @property {boolean} rebuilt Whether a snapshot has replaced all the rows.
 * @property {string[]} changed Otherwise, the keys that the transaction has written or deleted.
 */

/**
 * Keeps a copy of one table. It yields when a snapshot is whole, after each transaction, and when it is
 * live again after a reconnect or a stall. While it takes a new snapshot, the rows stay as they were.
 * @template [Row=any]
 * @param {string | URL} url
 * @param {MirrorOptions} [options]
 * @returns {AsyncGenerator<Copy<Row>, void, void>}
 */
export function mirror(url, { request, ...options } = {}) {
  const target = parseTarget(url, request);
  const reserved = RESERVED_NAMES.find((name) => target.names.has(name));
  if (reserved) throw new TypeError(`${reserved}: a mirror takes a snapshot and every change after it; leave this out`);
  target.names.set("from", ["snapshot"]).set("include", ["commits", "schema", "resets"]);
  // Left out, the ops would be those of the token's grant, which may be too few for a copy.
  target.names.set("ops", ["snapshot", "insert", "update", "delete"]);
  return keepCopy(new Dialer(target, options), target);
}

/**
 * @param {Dialer} dialer
 * @param {import("./target.js").Target} target
 * @returns {AsyncGenerator<Copy<any>, void, void>}
 */
async function* keepCopy(dialer, target) {
  const rows = new Map();
  // A snapshot that is cut short again and again must not be retaken at full speed.
  const isHeadway = (/** @type {Message} */ message) => message.type === "commit" || (message.type === "progress" && message.live);
  for (;;) {
    try {
      yield* copyFromSnapshot(dialer, follow(dialer, target, isHeadway), rows);
    } catch (error) {
      if (!isLostPosition(error)) throw error;
      error.retry = true;
      await dialer.recover(error);
    }
  }
}

/**
 * @param {Dialer} dialer
 * @param {AsyncIterable<Message>} messages
 * @param {Map<string, any>} rows
 * @returns {AsyncGenerator<Copy<any>, void, void>} Throws when it needs a new snapshot.
 */
async function* copyFromSnapshot(dialer, messages, rows) {
  /** @type {Map<string, any>} The rows to come, with undefined for one that goes. */
  const pending = new Map();
  let table;
  let isWhole = false;
  let isLive = false;
  for await (const message of messages) {
    switch (message.type) {
      case "subscribed":
        isLive = false;
        break;
      case "change":
        table ??= message.table;
        if (message.table !== table) throw new TypeError(`a mirror keeps one table, but got ${table} and ${message.table}; name one in tables`);
        if (message.op === "delete" && !isWhole) pending.delete(keyOf(message));
        else pending.set(keyOf(message), message.op === "delete" ? undefined : message.data);
        break;
      case "commit":
        if (isWhole) yield { rows, rebuilt: false, changed: moveRows(pending, rows) };
        break;
      case "progress":
        dialer.noteStall(message.stalled ? stalled(`the stream is stalled: ${message.reason}`) : null);
        // A snapshot's rows may be newer than its position, so they agree only once the stream is live.
        if (message.live && !isWhole) {
          rows.clear();
          moveRows(pending, rows);
        }
        if (message.live && !isLive) yield { rows, rebuilt: !isWhole, changed: [] };
        isWhole ||= message.live;
        isLive = message.live;
        break;
      case "schema":
      case "reset": {
        const cause = message.type === "reset" ? message.reason : "its columns have changed";
        throw new PgfeedError({ code: "generation_changed", message: `the table needs a new snapshot, because ${cause}`, retry: true, table: message.table });
      }
    }
  }
}

/**
 * Runs without a pause, so that no other code sees it half done.
 * @param {Map<string, any>} pending
 * @param {Map<string, any>} rows
 * @returns {string[]} The keys that it has changed.
 */
function moveRows(pending, rows) {
  const changed = [];
  for (const [key, row] of pending) {
    // With a filter, a delete may come for a row that was never here.
    if (row === undefined ? rows.delete(key) : rows.set(key, row)) changed.push(key);
  }
  pending.clear();
  return changed;
}

/** @param {Change} change */
function keyOf({ key }) {
  const values = Object.keys(key).sort().map((column) => key[column]);
  return values.length === 1 ? values[0] : JSON.stringify(values);
}

/**
 * @param {unknown} error
 * @returns {error is PgfeedError}
 */
function isLostPosition(error) {
  if (!(error instanceof PgfeedError)) return false;
  const isRefusedCursor = error.code === "bad_request" && error.field === "cursor";
  return isRefusedCursor || error.code === "history_unavailable" || error.code === "generation_changed";
}
