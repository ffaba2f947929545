export { condition } from "./condition.js";
export { PgfeedError } from "./error.js";
export { applyMessage } from "./forks.js";
export { mirror } from "./mirror.js";
export { stream } from "./stream.js";
export { watch } from "./watch.js";

/** @typedef {import("./batch.js").Batch} Batch */
/** @typedef {import("./messages.js").Change} Change */
/** @typedef {import("./messages.js").Row} Row */
/** @typedef {import("./messages.js").FeedEvent} FeedEvent */
/** @typedef {import("./messages.js").Item} Item */
/** @typedef {import("./messages.js").Message} Message */
/** @typedef {import("./mirror.js").MirrorOptions} MirrorOptions */
/** @typedef {import("./mirror.js").SavedMirror} SavedMirror */
/** @typedef {import("./condition.js").Condition} Condition */
/** @typedef {import("./stream.js").StreamOptions} StreamOptions */
/** @typedef {import("./watch.js").WatchOptions} WatchOptions */
/**
 * @template Row
 * @typedef {import("./mirror.js").Copy<Row>} Copy
 */
/**
 * @template Row
 * @typedef {import("./mirror.js").Mirror<Row>} Mirror
 */
