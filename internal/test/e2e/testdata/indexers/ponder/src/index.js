import { ponder } from "ponder:registry";
import { payments } from "ponder:schema";

ponder.on("Till:Paid", async ({ event, context }) => {
  const { transaction, block, log, args } = event;
  await context.db.insert(payments).values({ id: transaction.hash, blockNumber: block.number, logIndex: log.logIndex, payee: args.payee, amount: args.amount });
});
