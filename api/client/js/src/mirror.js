import { PgfeedError, stalled } from "./error.js";
import { Follower } from "./stream.js";
import { parseTarget } from "./target.js";

/** @import { Change, Message } from "./messages.js" */

// Any of these would leave the copy incomplete.
const RESERVED_NAMES = ["from", "cursor", "after_seq", "after_time", "generation", "end_at", "ops", "include"];

/**
 * A copy as plain data, which JSON.stringify can take.
 * @typedef {{subscription: string, cursor: string, rows: [string, any][]}} SavedMirror
 */

/**
 * `saved` is what `save` has returned. One of another subscription is passed over.
 * @typedef {Omit<import("./stream.js").StreamOptions, "cursor"> & {saved?: SavedMirror | null}} MirrorOptions
 */

/**
 * @template Row
 * @typedef {object} Copy
 * @property {ReadonlyMap<string, Row>} rows The same map each time, by primary key. A key of
 *   several columns is the JSON array of their strings, in the order of the columns' names.
 * @property {boolean} rebuilt Whether all the rows have been replaced.
 * @property {string[]} changed Otherwise, the keys that have been written or deleted.
 */

/**
 * @template Row
 * @typedef {AsyncGenerator<Copy<Row>, void, void> & Pick<Copier<Row>, "rows" | "synced" | "save">} Mirror
 */

/**
 * Keeps a copy of one table. It yields when a snapshot is whole, after each transaction, and when it is live again after a
 * reconnect or a stall. While it takes a new snapshot, the rows stay as they were. If it loses its access, it yields no rows before it throws.
 * @template [Row=any]
 * @param {string | URL} url
 * @param {MirrorOptions} [options]
 * @returns {Mirror<Row>}
 */
export function mirror(url, { request, saved, ...options } = {}) {
  const target = parseTarget(url, request);
  const reserved = RESERVED_NAMES.find((name) => target.names.has(name));
  if (reserved) throw new TypeError(`${reserved}: a mirror takes a snapshot and every change after it; leave this out`);
  const subscription = JSON.stringify([target.url, [...target.names].sort()]);
  target.names.set("from", ["snapshot"]).set("include", ["commits", "schema", "resets"]);
  // Left out, the ops would be those of the token's grant, which may be too few for a copy.
  target.names.set("ops", ["snapshot", "insert", "update", "delete"]);
  /** @type {Copier<Row>} */
  const copier = new Copier(new Follower(target, options), subscription, saved);
  const copies = copier.copies();
  const leave = copies.return.bind(copies);
  // A generator that has never been started runs no `finally`, but `synced` may have connected.
  const close = () => leave().finally(() => copier.close());
  return Object.assign(copies, { rows: copier.rows, synced: () => copier.synced(), save: () => copier.save(), return: close });
}

/**
 * Both the loop and `synced` move it on, so that the loop's own body may wait for that.
 * @template Row
 */
class Copier {
  /** @type {Map<string, Row>} */
  #rows = new Map();
  /** @type {ReadonlyMap<string, Row>} */
  rows = this.#rows;
  #follower;
  #subscription;
  #steps;
  /** The rows are those at this cursor. It is empty while they are of no use to a later mirror. */
  #cursor = "";
  /** The rows are from before a change of access, so they stay only while their successors are on the way. */
  #isRevoked = false;
  /** @type {Copy<Row> | undefined} What the loop has yet to get. */
  #unseen;
  /** @type {Promise<void> | undefined} The step under way. It stays if that has failed. */
  #stepping;

  /**
   * @param {Follower} follower
   * @param {string} subscription
   * @param {SavedMirror | null | undefined} saved
   */
  constructor(follower, subscription, saved) {
    this.#follower = follower;
    this.#subscription = subscription;
    const fits = saved?.subscription === subscription && typeof saved.cursor === "string" && Array.isArray(saved.rows) && saved.rows.every(Array.isArray);
    this.#steps = this.#keepCopy(fits && saved.cursor ? saved : undefined);
  }

  /** @returns {AsyncGenerator<Copy<Row>, void, void>} */
  async *copies() {
    try {
      for (;;) {
        while (!this.#unseen) await this.#step();
        const copy = this.#unseen;
        this.#unseen = undefined;
        yield copy;
      }
    } finally {
      await this.close();
    }
  }

  async close() {
    // A step for `synced` may be under way, and the loop must not wait for that.
    const closing = this.#steps.return();
    if (!this.#stepping) await closing;
  }

  /** Resolves once the rows show all that had been committed when it was called. It rejects if the mirror ends first. */
  async synced() {
    const { syncs } = this.#follower;
    for (const id = syncs.ask(); syncs.answered < id; ) await this.#step();
  }

  /** @returns {SavedMirror | null} What a later mirror can resume from, or null while it has no whole copy. */
  save() {
    return this.#cursor ? { subscription: this.#subscription, cursor: this.#cursor, rows: [...this.#rows] } : null;
  }

  #step() {
    return (this.#stepping ??= this.#steps.next().then(({ done, value }) => {
      if (done) throw new Error("the mirror's loop has ended");
      this.#stepping = undefined;
      const unseen = this.#unseen;
      if (!value || !unseen) this.#unseen = value ?? unseen;
      else if (value.rebuilt) this.#unseen = value;
      else if (!unseen.rebuilt) unseen.changed = [...new Set([...unseen.changed, ...value.changed])];
    }));
  }

  /**
   * @param {SavedMirror | undefined} saved
   * @returns {AsyncGenerator<Copy<Row> | undefined, void, void>} Undefined stands for the answer to a sync.
   */
  async *#keepCopy(saved) {
    for (; ; saved = undefined) {
      try {
        yield* this.#copyFrom(saved);
      } catch (error) {
        if (!(error instanceof PgfeedError)) throw error;
        const isRefused = ["forbidden", "unauthorized"].includes(error.code);
        const isLost = isLostPosition(error);
        const wasRevoked = this.#isRevoked;
        if (isRefused || isLost) this.#cursor = "";
        if (isRefused || (wasRevoked && !isLost)) yield* this.#empty();
        if (!isLost && !wasRevoked) throw error;
        this.#isRevoked ||= isLost && error.field === "token" && this.#rows.size > 0;
        error.retry ||= isLost;
        await this.#follower.dialer.recover(error);
      }
    }
  }

  /** @returns {Generator<Copy<Row>, void, void>} */
  *#empty() {
    this.#isRevoked = false;
    if (this.#rows.size === 0) return;
    this.#rows.clear();
    yield { rows: this.rows, rebuilt: true, changed: [] };
  }

  /**
   * Saved rows show only once the server has found them to be this user's, and has brought them up to date.
   * @param {SavedMirror | undefined} saved
   * @returns {AsyncGenerator<Copy<Row> | undefined, void, void>} Throws when it needs a new snapshot.
   */
  async *#copyFrom(saved) {
    const { dialer, syncs } = this.#follower;
    const rows = this.#rows;
    /** @type {Map<string, any>} The rows to come, with undefined for one that goes. */
    const pending = new Map(saved?.rows);
    let table;
    let isWhole = false;
    let isLive = false;
    let synced = 0;
    // A snapshot that is cut short again and again must not be retaken at full speed.
    const isHeadway = (/** @type {Message} */ message) => message.type === "commit" || (message.type === "progress" && message.live);
    for await (const message of this.#follower.follow(saved?.cursor, isHeadway, () => !this.#isRevoked)) {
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
          if (!isWhole) break;
          this.#cursor = message.cursor;
          yield { rows, rebuilt: false, changed: moveRows(pending, rows) };
          break;
        case "progress":
          if (message.stalled && this.#isRevoked) yield* this.#empty();
          dialer.noteStall(message.stalled ? stalled(`the stream is stalled: ${message.reason}`) : null);
          // A snapshot's rows may be newer than its position, so they agree only once the stream is live.
          if (message.live && !isWhole) {
            this.#isRevoked = false;
            rows.clear();
            moveRows(pending, rows);
          }
          if ((isWhole || message.live) && pending.size === 0) this.#cursor = message.cursor;
          if (message.live && !isLive) yield { rows, rebuilt: !isWhole, changed: [] };
          isWhole ||= message.live;
          isLive = message.live;
          break;
        case "synced":
          synced = message.id;
          break;
        case "schema":
        case "reset": {
          const cause = message.type === "reset" ? message.reason : "its columns have changed";
          throw new PgfeedError({ code: "generation_changed", message: `the table needs a new snapshot, because ${cause}`, retry: true, table: message.table });
        }
      }
      if (isWhole && synced > syncs.answered) {
        syncs.answered = synced;
        yield;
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

/** @param {PgfeedError} error */
function isLostPosition(error) {
  const isRefusedCursor = error.code === "bad_request" && error.field === "cursor";
  return isRefusedCursor || error.code === "history_unavailable" || error.code === "generation_changed";
}
