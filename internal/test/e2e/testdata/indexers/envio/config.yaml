name: till
rollback_on_reorg: ${ROLLBACK:-true}
field_selection:
  transaction_fields: [hash]
chains:
  - id: 31337
    start_block: 1
    max_reorg_depth: ${DEPTH}
    rpc:
      - url: ${ANVIL_URL}
        for: sync
        polling_interval: 40
    contracts:
      - name: Till
        address: ${TILLS}
        events:
          - event: Paid(address indexed payee, uint256 amount)
