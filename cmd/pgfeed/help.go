package main

import (
	"cmp"
	"runtime/debug"
	"strings"
)

const description = `Turns the commits of a Postgres database into filtered, ordered, resumable streams and durable work queues.

Every flag is also a variable: --database-url is PGFEED_DATABASE_URL. Examples:

	pgfeed demo
	pgfeed serve --source memento --name wax --database-url postgres:///memento
	pgfeed tail 'localhost:8080/wax?accounts=alice'`

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return "pgfeed " + cmp.Or(info.Main.Version, "(devel)") + " " + info.GoVersion
	}
	return "pgfeed"
}

func examples(lines ...string) string {
	return "Examples:\n\n\t" + strings.Join(lines, "\n\t")
}

func (*demoCommand) Help() string {
	return examples("pgfeed demo", "pgfeed demo --source table --wake wal")
}

func (*migrateCommand) Help() string {
	return examples(
		"pgfeed migrate --source memento --database-url postgres:///memento",
		"pgfeed migrate --source iota --queues-only --state-url postgres:///queues")
}

func (*applyCommand) Help() string {
	return examples("pgfeed apply --config pgfeed.yaml", "pgfeed apply --config pgfeed.yaml --check --prune")
}

func (*grantCommand) Help() string {
	return examples(
		"pgfeed grant feed --source table --database-url postgres:///shop",
		"pgfeed grant feed --source iota --queues-only --state-url postgres:///queues")
}

func (*serveCommand) Help() string {
	return examples(
		"pgfeed serve --source memento --name wax --database-url @/etc/pgfeed/wax.url",
		"pgfeed serve --source table --token @token --queue-token @queue-token",
		"pgfeed serve --config pgfeed.yaml")
}

func (*doctorCommand) Help() string {
	return examples("pgfeed doctor --source iota --database-url postgres:///indexer", "pgfeed doctor --source table --wake wal")
}

func (*trackCommand) Help() string {
	return examples(`pgfeed track public.docs '"Order Lines"'`, "pgfeed track users --columns name,email")
}

func (*tailCommand) Help() string {
	return examples("pgfeed tail --cursor-file alice.cursor 'localhost:8080/wax?accounts=alice'")
}

func (*queueCommands) Help() string {
	return examples(
		"pgfeed queue create 'localhost:8080/wax/_queue/deposits?accounts=exchange'",
		"pgfeed queue update 'localhost:8080/wax/_queue/deposits?backoff=1s..5m' --list accounts=accounts.txt",
		"pgfeed queue update localhost:8080/wax/_queue/deposits --add accounts=alice --remove accounts=bob",
		"pgfeed queue peek --limit 1 localhost:8080/wax/_queue/deposits",
		"pgfeed queue watch localhost:8080/wax/_queue/deposits",
		"pgfeed queue list localhost:8080/wax")
}

func (*tokenCommand) Help() string {
	return examples(
		"pgfeed token 'tables=orders&where.tenant_id=7' --ttl 1h --subject u1 --jwt-secret @/etc/pgfeed/jwt.secret",
		"pgfeed token 'accounts=alice' 'accounts=bob&actions=eosio.token:transfer'")
}
