import { identify, isSameEvent } from "./same-event.js";

/** @import { Message } from "./client/index.js" */

const MAX_ENTRIES = 200;
const MAX_CHARACTERS = 16_000_000;

/**
 * An event is "rechecking" from a fork that may lie above it, until the stream brings it again or passes it by.
 * A row of a copy is "stale" once its table may have changed without a message. A "notice" is any message but an event.
 * @typedef {"pending" | "final" | "rechecking" | "orphaned" | "stale" | "notice"} Standing
 */

/**
 * @typedef {object} Entry
 * @property {string} type
 * @property {number} [position] Its block, checkpoint or local_seq.
 * @property {string} [table] That of a change.
 * @property {number} [tx] The transaction of a table's change.
 * @property {Standing} standing
 * @property {string} json The message as it came.
 * @property {import("./same-event.js").Identity} [identity] It is worked out when it is first needed.
 */

/** The latest events of a stream, and what has become of each. It knows nothing of the page. */
export class EventLog {
  /** @type {Entry[]} Oldest first. */
  entries = [];
  received = 0;
  hasDropped = false;
  #characters = 0;
  /** Events up to this block are final as they come. */
  #final;
  #isCopy;

  /**
   * @param {boolean} irreversible Whether the subscription asks for final blocks only.
   * @param {boolean} isCopy Whether it begins with a snapshot.
   */
  constructor(irreversible, isCopy) {
    this.#final = irreversible ? Infinity : -1;
    this.#isCopy = isCopy;
  }

  /**
   * Notes that a table's rows may have changed without a message.
   * @param {string} [table] Left out for every table.
   */
  outdate(table) {
    for (const entry of this.entries) {
      if (this.#isCopy && entry.table && (!table || entry.table === table)) entry.standing = "stale";
    }
  }

  /** @param {Message} message */
  apply(message) {
    const { type, json } = message;
    switch (type) {
      case "subscribed":
        this.#final = Math.max(this.#final, message.final);
        break;
      case "progress":
        this.#change("pending", "final", (block) => block <= message.final);
        // Blocks above the head may yet be written again as they were.
        this.#change("rechecking", "orphaned", (block) => block <= (message.live ? message.head : message.final));
        break;
      case "end":
        this.#change("pending", "final", () => true);
        this.#change("rechecking", "orphaned", () => true);
        break;
      case "fork":
        this.#change("pending", "rechecking", (block) => block >= message.block_num);
        if (message.exact) this.#change("rechecking", "orphaned", (block) => block >= message.block_num);
        this.#add({ type, position: message.block_num, standing: "notice", json });
        break;
      case "trace":
      case "row":
        this.#change("rechecking", "orphaned", (block) => block < message.block_num);
        if (!this.#dropEarlierCopy(message.block_num, json)) this.received++;
        this.#add({ type, position: message.block_num, standing: message.block_num <= this.#final ? "final" : "pending", json });
        break;
      case "transaction":
      case "event":
        this.received++;
        this.#add({ type, position: message.checkpoint, standing: "final", json });
        break;
      case "change":
        this.received++;
        this.#add({ type, position: message.local_seq, table: message.table, tx: message.tx, standing: "final", json });
        break;
      case "schema":
      case "reset":
        this.outdate(message.table);
        this.#add({ type, standing: "notice", json });
        break;
      default:
        this.#add({ type, standing: "notice", json });
    }
  }

  /**
   * @param {Standing} from
   * @param {Standing} to
   * @param {(block: number) => boolean} concerns
   */
  #change(from, to, concerns) {
    for (const entry of this.entries) {
      if (entry.standing === from && concerns(entry.position ?? 0)) entry.standing = to;
    }
  }

  /**
   * @param {number} block
   * @param {string} json
   * @returns {boolean} Whether a fork had taken the same event back.
   */
  #dropEarlierCopy(block, json) {
    const withdrawn = this.entries.filter(({ position, standing }) => position === block && (standing === "rechecking" || standing === "orphaned"));
    if (withdrawn.length === 0) return false;
    const identity = identify(json);
    const copy = withdrawn.find((entry) => isSameEvent((entry.identity ??= identify(entry.json)), identity));
    if (copy) this.#drop(this.entries.indexOf(copy));
    return copy !== undefined;
  }

  /** @param {Entry} entry */
  #add(entry) {
    this.entries.push(entry);
    this.#characters += entry.json.length;
    while (this.entries.length > MAX_ENTRIES || (this.#characters > MAX_CHARACTERS && this.entries.length > 1)) {
      this.#drop(0);
      this.hasDropped = true;
    }
  }

  /** @param {number} index */
  #drop(index) {
    this.#characters -= this.entries.splice(index, 1)[0].json.length;
  }
}
