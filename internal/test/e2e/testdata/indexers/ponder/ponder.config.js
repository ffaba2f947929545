import { createConfig } from "ponder";
import { parseAbi } from "viem";

export default createConfig({
  chains: { anvil: { id: 31337, rpc: process.env.ANVIL_URL, pollingInterval: 100, disableCache: true } },
  contracts: {
    Till: { chain: "anvil", abi: parseAbi(["event Paid(address indexed payee, uint256 amount)"]), address: JSON.parse(process.env.TILLS), startBlock: 1 },
  },
});
