import { indexer } from "envio";

indexer.onEvent({ contract: "Till", event: "Paid" }, async ({ event, context }) => {
  const { transaction, block, logIndex, params } = event;
  context.Payment.set({ id: transaction.hash, blockNumber: block.number, logIndex, payee: params.payee, amount: params.amount });
});
