// Messages, in words. Anyone can write a chain's data, so none of its shape is relied on.

import { shorten } from "./format.js";
import { members, textOf, valueAt } from "./json-text.js";

/** @typedef {Record<string, string | undefined>} Parts The members of a message, each as JSON. */
/** @typedef {[title: string, detail: string]} Summary */

// Indexers put these first, though they only say where a row is.
const PLACE_COLUMNS = /^_?id$|block|chain_?id|(index|idx|hash)$|^(ig|src)_name$/i;
// One long value must leave room for the others.
const MAX_VALUE_CHARACTERS = 48;

/** @type {Record<string, (parts: Parts) => Summary>} */
const summaries = {
  fork: ({ block_num, exact }) =>
    exact === "true"
      ? ["fork", `Block ${block_num} and all after it are undone`]
      : ["possible fork", `Reading again from block ${block_num} as a precaution`],
  trace: describeTrace,
  transaction: ({ digest, data }) => {
    const { sender, kind, status } = partsOf(data);
    return ["transaction", phrase(`from ${shortenAddresses(textOf(sender))}`, ...[kind, status, digest].map(textOf))];
  },
  event: ({ data }) => {
    const { type, json, decode_error } = partsOf(data);
    const contents = decode_error ? `not decoded: ${textOf(decode_error)}` : fields(json);
    return ["event", shortenAddresses(phrase(textOf(type).replace(/<.*/, "<…>"), contents))];
  },
  row: ({ table, data }) => [textOf(table), fields(data, undefined, (name) => (PLACE_COLUMNS.test(name) ? 1 : 0))],
  change: ({ op, table, key, data, old, context }) => {
    const keys = partsOf(key);
    const row = fields([data, old, key].find(isPresent), old, (name, hasChanged) => (Object.hasOwn(keys, name) ? 0 : hasChanged ? 1 : 2));
    return [`${textOf(op)} ${textOf(table)}`, phrase(row, isPresent(context) ? `context ${context}` : "")];
  },
  commit: ({ tx }) => ["commit", `Transaction ${tx} is complete`],
  schema: ({ table, columns }) => {
    const described = members(columns).map(([, column]) => `${textOf(valueAt(column, "name"))} ${textOf(valueAt(column, "type"))}`);
    return [`schema ${textOf(table)}`, `The columns are now ${described.join(", ")}`];
  },
  reset: ({ table, reason }) => [
    `reset ${textOf(table) || "of every table"}`,
    `Rows may have come or gone unlogged, so a copy needs a new snapshot: ${textOf(reason)}`,
  ],
};

/**
 * @param {string} json
 * @returns {string[]} A title and a detail, each short.
 */
export function summarize(json) {
  const parts = partsOf(json);
  const type = textOf(parts.type);
  const [title, detail] = summaries[type]?.(parts) ?? [type, fields(parts.data)];
  return [title, parts.malformed ? `not JSON: ${textOf(parts.data)}` : detail].map(shorten);
}

/**
 * Shows the first action that has passed the filter, if the server has said which.
 * @param {Parts} parts
 * @returns {Summary}
 */
function describeTrace({ data, matches }) {
  const actions = members(valueAt(data, "trace", "action_traces")).map(([, json]) => partsOf(json));
  const shown = actions[Number(valueAt(matches, "0") ?? 0)];
  if (!shown) return ["trace", ""];
  const act = partsOf(shown.act);
  const { from, to, quantity, memo } = partsOf(act.data);
  const detail = from && to && quantity ? phrase(`${textOf(from)} → ${textOf(to)}`, textOf(quantity), textOf(memo)) : fields(act.data);
  // The other receivers are only notified of an action.
  const others = actions.filter((action) => valueAt(action.receipt, "receiver") === valueAt(action.act, "account")).length - 1;
  return [`${textOf(act.account)}:${textOf(act.name)}`, phrase(detail, others > 0 ? `with ${others} other action${others > 1 ? "s" : ""}` : "")];
}

/**
 * @param {string | undefined} json
 * @returns {Parts}
 */
function partsOf(json) {
  return Object.fromEntries(members(json));
}

/** @param {string | undefined} json */
function isPresent(json) {
  return json !== undefined && json !== "null";
}

/** @param {...string} parts */
function phrase(...parts) {
  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {string | undefined} json
 * @param {string} [old] The same row before a change.
 * @param {(name: string, hasChanged: boolean) => number} [rank] Puts first what matters most, since a wide row is cut short.
 * @returns {string}
 */
function fields(json, old, rank = () => 0) {
  if (!json?.startsWith("{")) return textOf(json);
  const before = new Map(members(old));
  const described = members(json).map(([name, value]) => {
    const was = before.get(name) ?? value;
    const text = `${name}: ${was === value ? fieldText(value) : changeText(was, value)}`;
    return { rank: rank(name, was !== value), length: was === value ? 0 : text.length, text };
  });
  return phrase(...described.sort((a, b) => a.rank - b.rank || a.length - b.length).map(({ text }) => text));
}

/**
 * Long values begin shortly before their first difference.
 * @param {string} was
 * @param {string} now
 */
function changeText(was, now) {
  const context = 16;
  const texts = [was, now].map(textOf);
  let same = 0;
  while (same < texts[0].length && texts[0][same] === texts[1][same]) same++;
  const isHidden = same > 2 * context && texts.some((text) => text.length > MAX_VALUE_CHARACTERS);
  return (isHidden ? texts.map((text) => JSON.stringify(`…${text.slice(same - context)}`)) : [was, now]).map(fieldText).join(" → ");
}

/**
 * Keeps the quotes of a string that would otherwise read as nothing, or as NULL.
 * @param {string} json
 */
function fieldText(json) {
  const text = json === '""' || json === '"null"' ? json : shortenAddresses(textOf(json));
  return text.length > MAX_VALUE_CHARACTERS ? `${text.slice(0, MAX_VALUE_CHARACTERS - 12)}…${text.slice(-8)}` : text;
}

/** @param {string} text */
function shortenAddresses(text) {
  return text.replace(/\b0x[\da-f]{64}\b/g, (address) => address.replace(/^0x0+(?=.)/, "0x").replace(/^(.{8}).{8,}(.{4})$/, "$1…$2"));
}
