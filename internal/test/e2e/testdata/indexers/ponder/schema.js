import { index, onchainTable } from "ponder";

export const payments = onchainTable(
  "payments",
  (t) => ({
    id: t.text().primaryKey(),
    blockNumber: t.bigint().notNull(),
    logIndex: t.integer().notNull(),
    payee: t.hex().notNull(),
    amount: t.bigint().notNull(),
  }),
  (table) => ({ byBlock: index().on(table.blockNumber) }),
);
