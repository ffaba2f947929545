const { EvmBatchProcessor } = require("@subsquid/evm-processor");
const { TypeormDatabase } = require("@subsquid/typeorm-store");
const { Payment } = require("./lib/model.js");

const processor = new EvmBatchProcessor()
  .setRpcEndpoint(process.env.ANVIL_URL)
  .setRpcDataIngestionSettings({ headPollInterval: 40 })
  .setFinalityConfirmation(Number(process.env.DEPTH))
  .setBlockRange({ from: 1 })
  .setFields({ log: { transactionHash: true } })
  .addLog({ address: JSON.parse(process.env.TILLS) });

processor.run(new TypeormDatabase(), async ({ blocks, store }) => {
  const payments = blocks.flatMap(({ header, logs }) =>
    logs.map(({ transactionHash, logIndex, topics, data }) =>
      Object.assign(new Payment(), {
        id: transactionHash,
        blockNumber: header.height,
        logIndex,
        payee: `0x${topics[1].slice(-40)}`,
        amount: BigInt(data).toString(),
      }),
    ),
  );
  await store.insert(payments);
});
