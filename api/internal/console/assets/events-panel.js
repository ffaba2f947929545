import { isFinalOnly, startsNow } from "./advice.js";
import { PgfeedError, stream } from "./client/index.js";
import { copyOnClick } from "./copy-button.js";
import { byId, passFocus, setText } from "./dom.js";
import { EventList } from "./event-list.js";
import { EventLog } from "./event-log.js";
import { formatCount } from "./format.js";
import { indent } from "./json-text.js";
import { base, codeOf, explain } from "./server.js";
import { StreamState } from "./stream-state.js";

// A replay replaces every row between two paints, and nobody reads that fast.
const PAINT_GAP_MS = 150;

/**
 * Runs one subscription at a time. Messages change only the log, which is bounded,
 * and the page follows in a later frame. So a hidden tab, which has none, piles nothing up.
 */
export class EventsPanel {
  #access;
  #list = new EventList(byId("events"), showJSON);
  #pauseButton = /** @type {HTMLButtonElement} */ (byId("pause"));
  /** As the user gave it, and as it is sent. */
  #asked = new URLSearchParams();
  #request = new URLSearchParams();
  /** The last cursor, and the token under which it came. */
  #cursor = "";
  #cursorToken = "";
  /** @type {AbortController | undefined} */
  #running;
  #log = new EventLog(false, false);
  /** Whether the log is still that of an earlier subscription, which stays until the server has accepted this one. */
  #isLogOld = false;
  #included;
  #goOnButton = byId("go-on");
  #state = new StreamState();
  #paintIsDue = false;
  #paintedAt = 0;

  /**
   * @param {import("./token-prompt.js").TokenPrompt} access
   * @param {string[]} included What the list itself needs of each message.
   */
  constructor(access, included) {
    this.#included = included;
    this.#goOnButton.addEventListener("click", () => {
      this.#request.append("include", "resets");
      this.#run();
    });
    this.#access = access;
    this.#pauseButton.addEventListener("click", () => (this.#state.current.name === "Paused" ? this.#run() : this.#pause()));
    copyOnClick(byId("copy-json"), byId("json"));
    // The row that opened the dialog may have left the list meanwhile.
    byId("json-dialog").addEventListener("close", () => {
      if (!byId("events").contains(document.activeElement)) byId("events").focus({ preventScroll: true });
    });
  }

  /** @param {URLSearchParams} request Replaces the subscription before it. */
  subscribe(request) {
    this.#asked = new URLSearchParams(request);
    this.#restart();
    // On a phone the list is below the form, and may be out of sight.
    byId("events-panel").scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {import("./status-panel.js").Status} [status]
   * @param {import("./stream-state.js").State} [trouble] What is wrong with the server, if anything.
   */
  noteStatus(status, trouble) {
    if (!this.#running) return;
    const final = status && Math.min(status.final, status.head - Number(this.#request.get("confirmations")));
    this.#state.noteStatus(trouble, isFinalOnly(this.#request) ? final : status?.head);
    this.#paintSoon();
  }

  /** @returns {void} */
  #restart() {
    this.#running?.abort();
    this.#isLogOld = true;
    this.#state = new StreamState();
    this.#request = new URLSearchParams(this.#asked);
    for (const word of this.#included) this.#request.append("include", word);
    this.#cursor = "";
    this.#run();
  }

  /** @returns {void} */
  #clear() {
    this.#log = new EventLog(isFinalOnly(this.#asked), this.#asked.get("from") === "snapshot");
    this.#isLogOld = false;
    this.#list.clear();
  }

  /** @returns {Promise<void>} */
  async #run() {
    passFocus(this.#goOnButton, byId("events"));
    this.#goOnButton.hidden = true;
    this.#running = new AbortController();
    const { signal } = this.#running;
    const onRetry = (/** @type {unknown} */ error) => {
      this.#state.noteRetry(error, this.#cursor === "" && startsNow(this.#request));
      this.#paintSoon();
    };
    let lastToken = "";
    const follow = async (/** @type {string} */ token) => {
      signal.throwIfAborted();
      lastToken = token;
      this.#enter("Connecting");
      const options = { cursor: this.#cursor, token, signal, onRetry };
      for await (const message of stream(`${base}stream?${this.#request}`, options)) {
        this.#cursorToken = token;
        this.#receive(message);
      }
    };
    try {
      await this.#access.authorize(follow, () => this.#enter("Needs a token"));
    } catch (error) {
      if (signal.aborted) return;
      // The new token has another grant, so the events that are shown are not its user's.
      const hasOtherGrant = this.#cursor !== "" && lastToken !== this.#cursorToken && ["generation_changed", "forbidden"].includes(codeOf(error));
      if (hasOtherGrant) {
        this.#clear();
        this.#restart();
      } else {
        this.#stop(error);
      }
    }
  }

  /** @param {unknown} error */
  #stop(error) {
    const table = error instanceof PgfeedError && error.code === "generation_changed" ? error.table : undefined;
    if (table && !this.#isLogOld) {
      this.#log.outdate(table);
      this.#goOnButton.hidden = false;
    }
    this.#enter("Stopped", error instanceof TypeError ? error.message : explain(error));
  }

  /**
   * The cursor holds the place, so nothing is buffered meanwhile and nothing is missed.
   * @returns {void}
   */
  #pause() {
    this.#running?.abort();
    this.#enter("Paused");
  }

  /** @param {import("./client/index.js").Message} message */
  #receive(message) {
    if (this.#isLogOld) this.#clear();
    this.#cursor = message.cursor;
    // After a pause, "now" would mean a later position.
    if (message.type === "subscribed" && message.end_at !== undefined) this.#request.set("end_at", String(message.end_at));
    this.#log.apply(message);
    this.#state.noteMessage(message);
    this.#paintSoon();
  }

  /**
   * @param {import("./stream-state.js").Name} name
   * @param {string} [reason]
   */
  #enter(name, reason) {
    this.#state.enter(name, reason);
    this.#paintSoon();
  }

  /** @returns {void} */
  #paintSoon() {
    if (this.#paintIsDue) return;
    this.#paintIsDue = true;
    const wait = this.#paintedAt + PAINT_GAP_MS - performance.now();
    setTimeout(() => requestAnimationFrame(() => this.#paint()), wait);
  }

  /** @returns {void} */
  #paint() {
    this.#paintIsDue = false;
    this.#paintedAt = performance.now();
    const { entries, received, hasDropped } = this.#log;
    const { name, reason } = this.#state.current;
    const isOver = name === "Stopped" || name === "Ended";
    const heldBack = this.#list.paint(entries);
    if (heldBack > 0) this.#paintSoon();
    const shown = heldBack > 0 ? ", held still while you choose one, or until Escape" : hasDropped ? `, the latest ${entries.length} shown` : "";
    setText(byId("event-count"), `${formatCount(received)} received${this.#isLogOld && received > 0 ? " by the last subscription" : shown}`);
    setText(byId("no-events"), isOver ? "No events came." : "No events yet.");

    byId("stream-state").dataset.state = name;
    setText(byId("stream-state"), name);
    setText(byId("stream-problem"), reason);
    setText(this.#pauseButton, name === "Paused" ? "Resume" : "Pause");
    if (isOver) passFocus(this.#pauseButton, byId("events"));
    this.#pauseButton.disabled = isOver;
  }
}

/**
 * A dialog holds still while the list moves on.
 * @param {import("./event-log.js").Entry} entry
 */
function showJSON(entry) {
  setText(byId("json"), indent(entry.json));
  /** @type {HTMLDialogElement} */ (byId("json-dialog")).showModal();
  byId("json").scrollTo(0, 0);
}
