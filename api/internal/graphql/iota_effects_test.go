package graphql_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/pgfeed/pgfeed/internal/sim/iotasim"
	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

const (
	objectFields = `{ address version digest owner { __typename ... on Immutable { _ } ... on Shared { initialSharedVersion }
		... on Parent { parent { address } } ... on AddressOwner { owner { address } } } }`
	signedFields = `signatures expiration { epochId }
		gasInput { gasSponsor { address } gasPrice gasBudget gasPayment(first: 50) { nodes { address version digest } } }`
	effectsFields = `effects { lamportVersion dependencies { nodes { digest } }
		gasEffects { gasObject ` + objectFields + `
			gasSummary { computationCost computationCostBurned storageCost storageRebate nonRefundableStorageFee } }
		objectChanges(first: 50) { nodes { address idCreated idDeleted inputState ` + objectFields + ` outputState ` + objectFields + ` } }
		unchangedSharedObjects { nodes { __typename ... on SharedObjectRead { address version digest }
			... on SharedObjectDelete { address version mutable } ... on SharedObjectCancelled { address version } } } }`

	argumentFields = `{ __typename ... on Input { input: ix } ... on Result { cmd ix } }`
	kindFields     = `kind { ... on ProgrammableTransactionBlock {
		inputs(first: 50) { nodes { __typename ... on Pure { bytes } ... on SharedInput { address initialSharedVersion mutable }
			... on OwnedOrImmutable { address version digest } ... on Receiving { address version digest } } }
		transactions { nodes { __typename
			... on MoveCallTransaction { package module functionName typeArguments { repr } arguments ` + argumentFields + ` }
			... on TransferObjectsTransaction { inputs ` + argumentFields + ` address ` + argumentFields + ` }
			... on SplitCoinsTransaction { coin ` + argumentFields + ` amounts ` + argumentFields + ` }
			... on MergeCoinsTransaction { coin ` + argumentFields + ` coins ` + argumentFields + ` }
			... on MakeMoveVecTransaction { type { repr } elements ` + argumentFields + ` }
			... on PublishTransaction { modules dependencies }
			... on UpgradeTransaction { modules dependencies currentPackage upgradeTicket ` + argumentFields + ` } } } } }`

	sdkPrelude = `
		import { bcs } from "@iota/iota-sdk/bcs";
		import { readFileSync } from "node:fs";
		const inputs = JSON.parse(readFileSync(0)).map((text) => Buffer.from(text, "base64"));
		const answer = (each) => console.log(JSON.stringify(inputs.flatMap(each)));`

	// These three give what the SDK reads, in the shape of the fields above.
	sdkKind = `answer((bytes) => {
		const { inputs, commands } = bcs.SenderSignedData.parse(bytes)[0].intentMessage.value.V1.kind.ProgrammableTransaction;
		const ref = (__typename, o) => ({ __typename, address: o.objectId, version: +o.version, digest: o.digest });
		const input = ({ Pure, Object: { ImmOrOwnedObject, Receiving, SharedObject: s } = {} }) => Pure ? { __typename: "Pure", ...Pure } :
			s ? { __typename: "SharedInput", address: s.objectId, initialSharedVersion: +s.initialSharedVersion, mutable: s.mutable } :
			Receiving ? ref("Receiving", Receiving) : ref("OwnedOrImmutable", ImmOrOwnedObject);
		const arg = (a) => a.GasCoin ? { __typename: "GasCoin" } : "Input" in a ? { __typename: "Input", input: a.Input } :
			{ __typename: "Result", cmd: a.Result ?? a.NestedResult[0], ix: a.NestedResult?.[1] ?? null };
		const type = (text) => text && { repr: text.replaceAll(" ", "") };
		const shapes = {
			MoveCall: (c) => ({ package: c.package, module: c.module, functionName: c.function,
				typeArguments: c.typeArguments.map(type), arguments: c.arguments.map(arg) }),
			TransferObjects: (c) => ({ inputs: c.objects.map(arg), address: arg(c.address) }),
			SplitCoins: (c) => ({ coin: arg(c.coin), amounts: c.amounts.map(arg) }),
			MergeCoins: (c) => ({ coin: arg(c.destination), coins: c.sources.map(arg) }),
			MakeMoveVec: (c) => ({ type: type(c.type), elements: c.elements.map(arg) }),
			Publish: (c) => c,
			Upgrade: (c) => ({ modules: c.modules, dependencies: c.dependencies, currentPackage: c.package, upgradeTicket: arg(c.ticket) }),
		};
		const nodes = commands.slice(0, 20).map((c) => ({ __typename: c.$kind + "Transaction", ...shapes[c.$kind](c[c.$kind]) }));
		return { kind: { inputs: { nodes: inputs.slice(0, 50).map(input) }, transactions: { nodes } } };
	});`
	sdkSigned = `answer((bytes) => {
		const [{ txSignatures, intentMessage: { value: { V1: { gasData: gas, expiration } } } }] = bcs.SenderSignedData.parse(bytes);
		const nodes = gas.payment.slice(0, 50).map((o) => ({ address: o.objectId, version: +o.version, digest: o.digest }));
		return { signatures: txSignatures, expiration: expiration.None ? null : { epochId: expiration.Epoch },
			gasInput: { gasSponsor: { address: gas.owner }, gasPrice: gas.price, gasBudget: gas.budget, gasPayment: { nodes } } };
	});`
	sdkEffects = `answer((bytes) => {
		const e = bcs.TransactionEffects.parse(bytes).V1;
		const object = (address, [version, digest], o) => ({ address, version: +version, digest, owner:
			o.Shared ? { __typename: "Shared", initialSharedVersion: +o.Shared.initialSharedVersion } :
			o.ObjectOwner ? { __typename: "Parent", parent: { address: o.ObjectOwner } } :
			o.AddressOwner ? { __typename: "AddressOwner", owner: { address: o.AddressOwner } } : { __typename: "Immutable", _: null } });
		const changes = e.changedObjects.map(([address, { inputState: { Exist }, outputState: { ObjectWrite, PackageWrite }, idOperation }]) => ({
			address, idCreated: !!idOperation.Created, idDeleted: !!idOperation.Deleted, inputState: Exist ? object(address, ...Exist) : null,
			outputState: ObjectWrite ? object(address, [e.lamportVersion, ObjectWrite[0]], ObjectWrite[1]) :
				PackageWrite ? object(address, PackageWrite, {}) : null }));
		const unchanged = e.unchangedSharedObjects.filter(([, use]) => !use.PerEpochConfig).map(([address, use]) =>
			use.ReadOnlyRoot ? { __typename: "SharedObjectRead", address, version: +use.ReadOnlyRoot[0], digest: use.ReadOnlyRoot[1] } :
			use.Cancelled ? { __typename: "SharedObjectCancelled", address, version: +use.Cancelled } :
			{ __typename: "SharedObjectDelete", address, version: +use[use.$kind], mutable: !!use.MutateDeleted });
		return { effects: { lamportVersion: +e.lamportVersion, dependencies: { nodes: e.dependencies.map((digest) => ({ digest })) },
			gasEffects: { gasObject: changes[e.gasObjectIndex]?.outputState ?? null, gasSummary: e.gasUsed },
			objectChanges: { nodes: changes }, unchangedSharedObjects: { nodes: unchanged } } };
	});`

	// sdkRareSigned and sdkRareEffects add what no sample has.
	sdkRareSigned = `answer((bytes) => {
		const signed = bcs.SenderSignedData.parse(bytes), data = signed[0].intentMessage.value.V1;
		const code = { modules: ["AQID"], dependencies: ["0x1", "0x2"] };
		data.kind = { ProgrammableTransaction: { inputs: [{ Object: { Receiving: data.gasData.payment[0] } }], commands: [
			{ Publish: code }, { Upgrade: { ...code, package: "0x7", ticket: { NestedResult: [1, 2] } } },
			{ MakeMoveVec: { type: "vector<0x2::a::B<u256, bool>>", elements: [{ GasCoin: true }] } }] } };
		data.expiration = { Epoch: 77 };
		data.gasData.owner = "0x5";
		signed[0].txSignatures.push("BAUG");
		return bcs.SenderSignedData.serialize(signed).toBase64();
	});`
	sdkRareEffects = `answer((bytes) => {
		const effects = bcs.TransactionEffects.parse(bytes), e = effects.V1, digest = e.transactionDigest, none = { NotExist: true };
		e.gasUsed = Object.fromEntries(Object.keys(e.gasUsed).map((name, i) => [name, 2n ** 63n + BigInt(i)]));
		e.changedObjects.push(
			["0xa", { inputState: none, outputState: { PackageWrite: [3, digest] }, idOperation: { Created: true } }],
			["0xb", { inputState: { Exist: [[4, digest], { Immutable: true }] }, outputState: none, idOperation: { Deleted: true } }]);
		e.unchangedSharedObjects = [{ ReadOnlyRoot: [5, digest] }, { PerEpochConfig: true }, { MutateDeleted: 6 }, { ReadDeleted: 7 },
			{ Cancelled: 2n ** 63n + 1n }].map((use, i) => ["0xc" + i, use]);
		return bcs.TransactionEffects.serialize(effects).toBase64();
	});`
	// sdkFailures gives effects for each failure that the SDK knows, with zeros in its fields.
	sdkFailures = `answer((bytes) => Array.from({ length: 37 }, (_, tag) => {
		const effects = bcs.TransactionEffects.parse(bytes);
		effects.V1.status = bcs.TransactionEffects.parse(Uint8Array.from([0, 1, tag, ...Array(1000).fill(0)])).V1.status;
		const { error } = effects.V1.status.Failed;
		error.MovePrimitiveRuntimeError &&= null; // The SDK reads an empty option as true, and cannot write that.
		return { name: error.$kind, effects: bcs.TransactionEffects.serialize(effects).toBase64() };
	}));`
)

func askSDK[T any](t *testing.T, script string, inputs ...[]byte) (answers []T) {
	t.Helper()
	text, err := json.Marshal(inputs)
	must(t, err)
	command := harness.NodeCommand(t, "--input-type=module", "-e", sdkPrelude+script)
	command.Stdin = bytes.NewReader(text)
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v; has `npm ci` run in %s?\n%s", err, harness.NodeFolder, output)
	}
	must(t, json.Unmarshal(output, &answers))
	return answers
}

func sampled(t *testing.T, names ...string) (transactions []iotasim.Transaction) {
	t.Helper()
	for _, name := range names {
		sample, err := iotasim.ReadSample(pgtest.Sample(t, "iota/"+name))
		must(t, err)
		transactions = append(transactions, sample...)
	}
	return transactions
}

// selected returns the fields of each transaction, as a server gives them.
func selected(t *testing.T, fields string, transactions ...iotasim.Transaction) (results []gjson.Result) {
	t.Helper()
	chain := harness.NewIOTAChain(t, pgtest.New(t), iotasim.Of2026)
	chain.AddCheckpoints(iotasim.Checkpoint{aPayment()}, transactions)
	client := harness.StockClient(t, "graphql", "ws://"+chain.ServeInProcess(harness.Options{}).Address+"/subscriptions", chain.AfterFirst(fields))
	for range transactions {
		results = append(results, client.Result(t, "data.transactions"))
	}
	return results
}

func aPayment() iotasim.Transaction { return iotasim.Pay(iotasim.Users[0], iotasim.Users[1]) }

func sameAsSDK(t *testing.T, got []gjson.Result, want []any) {
	t.Helper()
	for i, result := range got {
		if !reflect.DeepEqual(result.Value(), want[i]) {
			t.Errorf("transaction %d: got\n%v\nwant\n%v", i, result.Value(), want[i])
		}
	}
}

func TestEffectsAreWhatIOTAsSDKReads(t *testing.T) {
	t.Parallel()
	rare := aPayment()
	rare.Effects = askSDK[[]byte](t, sdkRareEffects, rare.Effects)[0]
	transactions := slices.Concat(sampled(t, "iota-localnet-528.json", "iota-localnet-788.json"),
		iotasim.RandomCheckpoint(rand.New(rand.NewPCG(1, 1)), 40), []iotasim.Transaction{rare})
	var stored [][]byte
	for _, transaction := range transactions {
		stored = append(stored, transaction.Effects)
	}
	sameAsSDK(t, selected(t, effectsFields, transactions...), askSDK[any](t, sdkEffects, stored...))
}

// IOTA's samples have no user's transaction, but Sui's have the same layout.
func TestSignedTransactionsAreWhatIOTAsSDKReads(t *testing.T) {
	t.Parallel()
	rare := aPayment()
	rare.BCS = askSDK[[]byte](t, sdkRareSigned, rare.BCS)[0]
	transactions := slices.DeleteFunc(append(sampled(t, "sui-mainnet-20958462.json.gz", "sui-15918264.json.gz"), rare),
		func(transaction iotasim.Transaction) bool { return transaction.Kind != 1 })
	var stored [][]byte
	for _, transaction := range transactions {
		stored = append(stored, transaction.BCS)
	}
	sameAsSDK(t, selected(t, signedFields, transactions...), askSDK[any](t, sdkSigned, stored...))
	sameAsSDK(t, selected(t, kindFields, transactions...), askSDK[any](t, sdkKind, stored...))
}

func TestFailuresHaveTheNamesThatIOTAsSDKGivesThem(t *testing.T) {
	t.Parallel()
	type failure struct {
		Name    string
		Effects []byte
	}
	failures := askSDK[failure](t, sdkFailures, aPayment().Effects)
	transactions := make([]iotasim.Transaction, len(failures))
	for i, f := range failures {
		transactions[i] = aPayment()
		transactions[i].Effects = f.Effects
	}
	// An abort has a form of its own, and the SDK spells one name unlike the node.
	spelling := strings.NewReplacer("MoveAbort", "from", "Timedout", "Timeout")
	for i, result := range selected(t, "effects { errors }", transactions...) {
		if name, _, _ := strings.Cut(result.Get("effects.errors").Str, " "); name != spelling.Replace(failures[i].Name) {
			t.Errorf("got %s for %s", result, failures[i].Name)
		}
	}
}

func TestSystemTransactionsPayNothing(t *testing.T) {
	t.Parallel()
	want := fmt.Sprintf(`{"signatures":["%s=="],"expiration":null,`+
		`"gasInput":{"gasSponsor":{"address":%q},"gasPrice":"1","gasBudget":"0","gasPayment":{"nodes":[]}},`+
		`"effects":{"errors":null,"balanceChanges":{"nodes":[]}}}`, strings.Repeat("A", 130), iotasim.Address("0"))
	for _, result := range selected(t, signedFields+" effects { errors balanceChanges { nodes { amount } } }", sampled(t, "iota-localnet-528.json")...) {
		if result.Raw != want {
			t.Errorf("got %s, want %s", result, want)
		}
	}
}

func TestKindsOfSystemTransactions(t *testing.T) {
	t.Parallel()
	results := selected(t, "kind { __typename ... on ConsensusCommitPrologueTransaction { epoch { epochId } round commitTimestamp } }",
		sampled(t, "iota-localnet-528.json")...)
	for i, want := range []string{
		// The time is the checkpoint's own.
		`{"__typename":"ConsensusCommitPrologueTransaction","epoch":{"epochId":1},"round":1057,"commitTimestamp":"2024-11-08T17:32:34.542Z"}`,
		`{"__typename":"EndOfEpochTransaction"}`,
	} {
		if got := results[i].Get("kind").Raw; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBalanceChanges(t *testing.T) {
	t.Parallel()
	users := iotasim.Users
	results := selected(t, `effects { balanceChanges(last: 2) { pageInfo { hasPreviousPage }
		edges { cursor node { amount owner { asAddress { address } } coinType { repr layout abilities } } } } }`,
		aPayment(), iotasim.Pay(users[1], users[2], users[3]))
	edge := func(cursor, amount, owner string) string {
		return fmt.Sprintf(`{"cursor":%q,"node":{"amount":%q,"owner":{"asAddress":{"address":%q}},`+
			`"coinType":{"repr":"%s::iota::IOTA","layout":null,"abilities":null}}}`, cursor, amount, owner, iotasim.Address("2"))
	}
	for i, want := range []string{
		`{"pageInfo":{"hasPreviousPage":false},"edges":[` + edge("0", "-6000000", users[0]) + "," + edge("1", "5000000", users[1]) + "]}",
		`{"pageInfo":{"hasPreviousPage":true},"edges":[` + edge("1", "5000000", users[2]) + "," + edge("2", "5000000", users[3]) + "]}",
	} {
		if got := results[i].Get("effects.balanceChanges").Raw; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestATableWithoutBalanceChangesIsStillRead(t *testing.T) {
	t.Parallel()
	chain := harness.NewStakingChain(t)
	chain.DB.Do("ALTER TABLE transactions DROP COLUMN balance_changes")
	client := harness.StockClient(t, "graphql", "ws://"+chain.ServeInProcess(harness.Options{}).Address+"/subscriptions", chain.AfterFirst("effects { lamportVersion balanceChanges { __typename } }"))
	if got := client.Result(t, "data.transactions.effects").Raw; got != `{"lamportVersion":2,"balanceChanges":null}` {
		t.Errorf("got %s", got)
	}
}

func TestBytesThatCannotBeDecodedAreNullAndTheStreamGoesOn(t *testing.T) {
	t.Parallel()
	transactions := sampled(t, "sui-mainnet-20958462.json.gz", "sui-15918264.json.gz")
	for i := range transactions {
		transactions[i].BCS, transactions[i].BalanceChanges = transactions[i].BCS[:i%100], [][]byte{aPayment().BalanceChanges[0], nil}
	}
	results := selected(t, signedFields+effectsFields+" effects { errors balanceChanges { nodes { amount } } }", append(transactions, aPayment())...)
	const want = `{"signatures":null,"expiration":null,"gasInput":null,"effects":{"lamportVersion":null,"dependencies":null,` +
		`"gasEffects":null,"objectChanges":null,"unchangedSharedObjects":null,"errors":null,"balanceChanges":null}}`
	for i := range transactions {
		if results[i].Raw != want {
			t.Fatalf("transaction %d: got %s", i, results[i])
		}
	}
	if last := results[len(transactions)]; last.Get("effects.gasEffects.gasSummary.computationCost").Str != "1000000" {
		t.Errorf("got %s after them", last)
	}
}
