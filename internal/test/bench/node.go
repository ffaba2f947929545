package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/pgfeed/pgfeed/internal/test/pgtest"
)

// Each script counts the rows that come in their order.
const (
	streamScript = `for await (const message of stream(url + "&from=" + from, { transport })) {
		if (message.type === "progress" && message.live) break;
		if (message.data?.id === count + 1) count++;
	}`
	mirrorScript = `for await (const { rows } of mirror(url, { transport })) {
		for (const { id } of rows.values()) if (id === count + 1) count++;
		break;
	}`
	// The first request loads Node's own HTTP client.
	scriptFrame = `const [, client, url, from, transport] = process.argv;
		const { mirror, stream } = await import(client);
		await fetch(new URL("/healthz", url));
		let count = 0;
		const began = performance.now();
		%s
		console.log(count, performance.now() - began);
		process.exit();`
)

func inNode(script, transport string) func(server) readWhole {
	return func(srv server) readWhole {
		return func(ctx context.Context, table, from string, rows int) (time.Duration, error) {
			if script == mirrorScript && from != "snapshot" {
				return 0, nil
			}
			printed, err := runProgram(ctx, "node", "--no-warnings", "--experimental-websocket", "--input-type=module", "--eval", fmt.Sprintf(scriptFrame, script),
				filepath.Join(pgtest.Root(), "api/client/js/src/index.js"), "http://"+srv.address+"/table?tables="+table, from, transport)
			var (
				count  int
				millis float64
			)
			if _, unread := fmt.Sscan(string(printed), &count, &millis); err == nil && (unread != nil || count != rows) {
				err = fmt.Errorf("it got %s of %d rows", printed, rows)
			}
			return time.Duration(millis * float64(time.Millisecond)), err
		}
	}
}
