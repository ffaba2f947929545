// The types of the protocol's messages.

/**
 * @typedef {object} Common
 * @property {string} cursor Resumes right after the message. Store it with the message's effect.
 * @property {string} json The message as it came. It is not enumerable.
 */

/**
 * @typedef {object} Payload
 * @property {any} data A number in it that JavaScript would round is a string.
 * @property {true} [malformed] What was stored is not JSON, so `data` is its text.
 */

/** @typedef {Common & Payload & {type: "trace", block_num: number, seq: number | string, matches?: number[]}} Trace */
/** @typedef {Common & Payload & {type: "row", table: string, block_num: number, seq: number}} Row */
/** @typedef {Common & Payload & {type: "transaction", checkpoint: number, tx_seq: number, digest: string}} Transaction */
/** @typedef {Common & Payload & {type: "event", checkpoint: number, tx_seq: number, event_seq: number, digest: string}} MoveEvent */

/**
 * @typedef {Common & Payload & {
 *   type: "change", table: string, op: "insert" | "update" | "delete" | "snapshot", key: Record<string, string>,
 *   generation: string, local_seq: number, received_at: string, tx?: number, written_at?: string, old?: any, context?: any,
 * }} Change
 */

/** @typedef {Common & {type: "subscribed", head: number, final: number, generation: string, end_at?: number}} Subscribed */
/** @typedef {Common & {type: "progress", head: number, final: number, live: boolean, stalled?: boolean, reason?: string}} Progress */
/** @typedef {Common & {type: "fork", block_num: number, exact?: boolean, data: null}} Fork */
/** @typedef {Common & {type: "commit", tx: number}} Commit */
/** @typedef {Common & {type: "schema", table: string, columns: {name: string, type: string}[]}} Schema */
/** @typedef {Common & {type: "reset", table?: string, reason: string, generation: string}} Reset */
/** @typedef {Common & {type: "end"}} End */

/** @typedef {Trace | Row | Transaction | MoveEvent | Change} FeedEvent */
/** @typedef {FeedEvent | Subscribed | Progress | Fork | Commit | Schema | Reset | End} Message */

/**
 * An event from a queue. It may come more than once, with a higher `attempt`. Recognise duplicates by `event_id`.
 * @typedef {(FeedEvent | Schema | Reset) & {id: number, event_id: string, attempt: number, group?: string}} Item
 */

export {};
