const { EntitySchema } = require("typeorm");

class Payment {}

exports.Payment = Payment;
exports.schema = new EntitySchema({
  name: "Payment",
  target: Payment,
  columns: {
    id: { type: "varchar", primary: true },
    blockNumber: { type: "int4" },
    logIndex: { type: "int4" },
    payee: { type: "text" },
    amount: { type: "numeric" },
  },
});
