package clients_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pgfeed/pgfeed/internal/test/harness"
	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

func TestJavaScriptUnitTestsPass(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(harness.ClientFolder, "test", "*.test.js"))
	must(t, err)
	output := harness.RunIn(t, harness.NodeCommand(t, append([]string{"--test", "--test-reporter=tap"}, files...)...), harness.ClientFolder)
	if !regexp.MustCompile(`(?m)^# pass [1-9]`).MatchString(output) {
		t.Errorf("no test ran:\n%s", output)
	}
}

const typeScriptUser = `
import { applyMessage, mirror, PgfeedError, stream, watch } from "pgfeed";
import type { Batch, Copy, FeedEvent, StreamOptions } from "pgfeed";

const options: StreamOptions = { request: { from: "oldest", end_at: "now", "where.id": [9007199254740993n] }, token: async () => "" };
const events: FeedEvent[] = [];
for await (const message of stream("URL", options)) {
  applyMessage(events, message);
  if (message.type === "change") console.log(message.key.id, JSON.stringify(message.data));
  // @ts-expect-error Only some messages have a table.
  message.table;
}

for await (const copy of mirror<{ amount: number | string }>("URL")) {
  const { rows }: Copy<{ amount: number | string }> = copy;
  console.log(events.length, "of", rows.size, "with", JSON.stringify(rows.get("1")?.amount));
  // @ts-expect-error The row has no such column.
  rows.get("1")?.price;
  break;
}

await stream("URL?tables=nothing").next().catch((error: unknown) => console.log(error instanceof PgfeedError && error.code));

export async function work(each: (batch: Batch) => Promise<number>) {
  for await (const batch of watch("URL/_queue/work", { max: 10, WebSocket })) await each(batch);
  // @ts-expect-error A filter's value must be there.
  stream("URL", { request: { "where.id": undefined } });
}
`

func TestJavaScriptClientInstallsWithItsTypes(t *testing.T) {
	t.Parallel()
	project := t.TempDir()
	compile := harness.NodeCommand(t, filepath.Join(harness.ClientFolder, "node_modules", "typescript", "bin", "tsc"),
		"--strict", "--module", "nodenext", "--target", "es2022", "user.mts")
	npm := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), harness.NeedProgram(t, "npm"), append(args, "--offline", "--no-audit", "--no-update-notifier")...)
	}
	db := pgtest.New(t)
	db.Do("CREATE TABLE payments (id bigint PRIMARY KEY, amount numeric)")
	harness.MustRun(t, "track", "payments", "--database-url", db.URL)
	db.Do("INSERT INTO payments VALUES (1, 19.90), (9007199254740992, 0), (9007199254740993, 12345678901234567890.123456789)")
	s := harness.Serve(t, "table", db.URL, "--public")
	for name, text := range map[string]string{"package.json": "{}", "user.mts": strings.ReplaceAll(typeScriptUser, "URL", "http://"+s.Base())} {
		must(t, os.WriteFile(filepath.Join(project, name), []byte(text), 0o600))
	}

	harness.RunIn(t, npm("pack", harness.ClientFolder), project)
	// The manual names this file.
	archive := regexp.MustCompile(`\./pgfeed-.*\.tgz`).FindString(harness.ManualPages(t)["javascript.md"])
	harness.RunIn(t, npm("install", archive), project)
	harness.RunIn(t, compile, project)
	const want = `9007199254740993 {"id":"9007199254740993","amount":"12345678901234567890.123456789"}` + "\n1 of 3 with 19.9\nbad_request\n"
	if got := harness.RunIn(t, harness.NodeCommand(t, "user.mjs"), project); got != want {
		t.Errorf("it printed %q, want %q", got, want)
	}
}
