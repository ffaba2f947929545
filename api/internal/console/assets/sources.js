// What each kind of source can be asked for.

/**
 * A field is a line of text, unless it has choices or is a switch.
 * @typedef {object} Field
 * @property {string} name As in the protocol.
 * @property {string} label
 * @property {string} [example]
 * @property {boolean} [numeric]
 * @property {string[]} [choices]
 * @property {boolean} [isSwitch]
 */

/** @typedef {{label: string, from?: string, fields?: Field[]}} Start */

/**
 * @typedef {object} Source
 * @property {Field[]} filters
 * @property {{label: string, name: string, values: string}} where What its names are called, and an example.
 * @property {Field[]} [options]
 * @property {Start[]} starts
 * @property {string[]} [included] What the list of events needs of each message.
 * @property {boolean} [isPrivate] Whether it refuses the pages of other origins by default.
 */

const finality = [
  { name: "irreversible", label: "Final blocks only", isSwitch: true },
  { name: "confirmations", label: "Confirmations", example: "12", numeric: true },
];
const ofRows = [
  { name: "where", label: "Condition", example: "id > 7 AND note IS NULL" },
  { name: "columns", label: "Columns", example: "id, note" },
];
const atBlock = { label: "At a block", fields: [{ name: "start_block", label: "Block", numeric: true }] };

/** @type {Record<string, Source>} */
const sources = {
  memento: {
    filters: [
      { name: "accounts", label: "Accounts", example: "alice, bob" },
      { name: "actions", label: "Actions", example: "eosio.token:transfer, market:*" },
    ],
    included: ["matches"],
    where: { label: "Field", name: "to", values: "alice" },
    options: finality,
    starts: [atBlock],
  },
  iota: {
    filters: [
      { name: "types", label: "Types", choices: ["transaction", "event"] },
      { name: "senders", label: "Senders", example: "0xa11ce" },
      { name: "recipients", label: "Recipients", example: "0xb0b" },
      { name: "addresses", label: "Sender or recipient", example: "0xb0b" },
      { name: "functions", label: "Functions", example: "0x2::coin::split" },
      { name: "kinds", label: "Kinds", example: "programmable" },
      { name: "modules", label: "Modules", example: "0x3::iota_system" },
      { name: "objects", label: "Objects", example: "0xb00c" },
      { name: "event_types", label: "Event types", example: "0x3::validator" },
    ],
    where: { label: "Field", name: "amount", values: "100" },
    starts: [
      { label: "At a checkpoint", fields: [{ name: "start_checkpoint", label: "Checkpoint", numeric: true }] },
      { label: "After a transaction", fields: [{ name: "start_after", label: "Digest" }] },
    ],
  },
  indexer: {
    isPrivate: true,
    filters: [{ name: "tables", label: "Tables", example: "transfers" }, ...ofRows],
    where: { label: "Column", name: "sender", values: "alice" },
    options: finality,
    starts: [atBlock],
  },
  table: {
    isPrivate: true,
    filters: [
      { name: "tables", label: "Tables", example: "docs, shop.orders" },
      { name: "ops", label: "Operations", choices: ["insert", "update", "delete", "snapshot"] },
      ...ofRows,
    ],
    where: { label: "Column", name: "id", values: "7, 8" },
    options: [{ name: "include", label: "Include", choices: ["old", "context", "commits", "schema", "resets"] }],
    starts: [
      { label: "With a snapshot", from: "snapshot" },
      {
        label: "After a change",
        fields: [
          { name: "after_seq", label: "Sequence number", numeric: true },
          { name: "generation", label: "Generation" },
        ],
      },
      { label: "After a time", fields: [{ name: "after_time", label: "Time", example: "2026-01-31T12:00:00Z" }] },
    ],
  },
};

/**
 * @param {string} kind One that is not listed gets what all have.
 * @returns {Required<Source>}
 */
export function sourceOf(kind) {
  const { filters = [], where = { label: "Field", name: "id", values: "7" }, options = [], starts = [], included = [], isPrivate = false } = sources[kind] ?? {};
  return {
    isPrivate,
    included,
    filters,
    where,
    options: [...options, { name: "end_at", label: "End at", example: "now" }],
    starts: [
      { label: "Now" },
      { label: "At the oldest held", from: "oldest" },
      ...starts,
      { label: "After a cursor", fields: [{ name: "cursor", label: "Cursor" }] },
    ],
  };
}
