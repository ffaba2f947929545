import { PgfeedError } from "./error.js";
import { mirror } from "./mirror.js";

/** @typedef {Pick<Storage, "getItem" | "setItem" | "removeItem">} Shelf */

/**
 * @template Row
 * @typedef {object} MirrorState
 * @property {ReadonlyMap<string, Row>} rows A new map after each change.
 * @property {"loading" | "live" | "reconnecting" | "failed"} status
 * @property {Error | undefined} error Why it is not live, if there is a reason.
 * @property {() => Promise<void>} synced Resolves once the rows show all that had been committed when it was called.
 */

// Each state has a copy of the rows, so a run of transactions shares one.
const GATHER_MS = 8;

const hasExpired = (/** @type {unknown} */ error) => error instanceof PgfeedError && error.code === "token_expired";

/**
 * Runs a mirror while somebody subscribes, and shows it as states that never change.
 * @template Row
 */
export class MirrorStore {
  #url;
  #key;
  #options;
  /** @type {MirrorState<Row>} */
  #state = { rows: new Map(), status: "loading", error: undefined, synced: () => this.#synced() };
  /** @type {{copies: import("./mirror.js").Mirror<Row>, stop: AbortController, publish: () => void} | undefined} */
  #run;
  #onSubscribed = () => {};
  /** A child's effect runs before React subscribes for its parent. */
  #subscribed = new Promise((resolve) => (this.#onSubscribed = () => resolve(undefined)));
  /** Tells a mirror whose token has expired that there is another. */
  renew = () => {};

  /**
   * @param {string | URL | null | undefined} url
   * @param {string} key Names the copy in the storage.
   * @param {() => Omit<import("./mirror.js").MirrorOptions, "signal" | "saved"> & {storage?: Shelf}} options
   */
  constructor(url, key, options) {
    this.#url = url;
    this.#key = `pgfeed ${key}`;
    this.#options = options;
  }

  read = () => this.#state;

  /** @param {() => void} onChange */
  subscribe = (onChange) => {
    const stop = new AbortController();
    const { storage } = this.#options();
    const save = () => this.#save(storage, stop);
    if (this.#url) this.#follow(this.#url, stop, onChange, this.#load(storage)).finally(save);
    this.#onSubscribed();
    // A phone may end a page that is hidden without another event.
    for (const type of ["pagehide", "visibilitychange"]) globalThis.addEventListener?.(type, save, { signal: stop.signal, capture: true });
    return () => {
      save();
      stop.abort();
    };
  };

  /**
   * @param {string | URL} url
   * @param {AbortController} stop
   * @param {() => void} onChange
   * @param {import("./mirror.js").SavedMirror | null} saved
   * @returns {Promise<void>}
   */
  async #follow(url, stop, onChange, saved) {
    const { token, ...options } = this.#options();
    delete options.storage;
    let lastToken = token;
    /** @type {ReturnType<typeof setTimeout> | undefined} */
    let timer;
    /** @type {Partial<MirrorState<Row>>} */
    let news = {};
    const publish = () => {
      clearTimeout(timer);
      timer = undefined;
      if (stop.signal.aborted) return;
      this.#state = { ...this.#state, ...news, rows: news.rows ? new Map(news.rows) : this.#state.rows };
      news = {};
      onChange();
    };
    const note = (/** @type {Partial<MirrorState<Row>>} */ more) => {
      news = { ...news, ...more };
      timer ??= setTimeout(publish, GATHER_MS);
    };
    try {
      /** @type {import("./mirror.js").Mirror<Row>} */
      const copies = mirror(url, {
        ...options,
        saved,
        signal: stop.signal,
        token: token && ((signal) => (typeof (lastToken = this.#options().token ?? "") === "function" ? lastToken(signal) : lastToken)),
        onRetry: (error, pauseMs) => {
          if (hasExpired(error) && typeof lastToken === "string" && lastToken === this.#options().token) throw error;
          note({ status: (news.status ?? this.#state.status) === "loading" ? "loading" : "reconnecting", error });
          this.#options().onRetry?.(error, pauseMs);
        },
      });
      this.#run = { copies, stop, publish };
      for await (const { rows } of copies) note({ rows, status: "live", error: undefined });
    } catch (error) {
      note({ status: "failed", error: /** @type {Error} */ (error) });
      publish();
      if (!hasExpired(error) || stop.signal.aborted) return;
      await new Promise((resolve) => (this.renew = () => resolve(undefined)));
      if (!stop.signal.aborted) await this.#follow(url, stop, onChange, this.#run?.copies.save() ?? saved);
    }
  }

  /** A component that has gone has nothing left to wait for. */
  async #synced() {
    await this.#subscribed;
    const run = this.#run;
    try {
      await run?.copies.synced();
    } catch (error) {
      if (!run?.stop.signal.aborted) throw error;
    }
    run?.publish();
  }

  /** @param {Shelf | undefined} storage */
  #load(storage) {
    try {
      return JSON.parse(storage?.getItem(this.#key) ?? "null");
    } catch {
      return null;
    }
  }

  /**
   * @param {Shelf | undefined} storage
   * @param {AbortController} stop
   */
  #save(storage, stop) {
    // A mirror that has shown nothing yet leaves what was saved before it.
    if (this.#run?.stop !== stop || stop.signal.aborted || this.#state.status === "loading") return;
    try {
      const saved = storage && this.#run.copies.save();
      storage?.removeItem(this.#key);
      if (saved) storage?.setItem(this.#key, JSON.stringify(saved));
    } catch {
      // Without room for it, the next page takes a snapshot.
    }
  }
}
