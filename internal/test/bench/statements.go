package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	statementsFromNow  metric = "statements, from now"
	statementsByCursor metric = "statements, by cursor"

	// A statement does work unless it only begins or ends a transaction, or changes settings.
	workingStatementsSQL = `
		SELECT coalesce(sum(calls), 0) FROM pg_stat_statements
		WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND query !~ 'pg_stat_statements'
		  AND query !~* '^\s*(BEGIN|COMMIT|ROLLBACK|SET|RESET)\M' AND (query !~ 'set_config' OR query ~* '\mFROM\M|pgfeed\.')`
)

func statementsWorkload(ctx context.Context, b *bench) (report, error) {
	subscriptions, many := b.count(300), b.count(200)
	result := report{
		load:    fmt.Sprintf("Statements that do work, for each of %d subscriptions with a signed token of its own, until it is live. Those of an idle server are taken off.", subscriptions),
		columns: []metric{statementsFromNow, statementsByCursor},
	}
	err := b.withPostgres(ctx, "shared_preload_libraries=pg_stat_statements", func(b *bench) (err error) {
		granting := func(name string, tracked, granted int) contender {
			for _, m := range result.columns {
				result.targets = append(result.targets, target{of: name, metric: m, atMost: 3})
			}
			tables := ledgers(tracked)
			return b.onTables(name, ledgersSQL(tracked), tables, func(ctx context.Context, db *database) (figures, error) {
				u := users{secret: rand.Text() + rand.Text(), tables: tables[:granted], cursors: make([]string, subscriptions+1)}
				kind := b.pgfeed(name, tableProtocol, "--source", "table", "--jwt-secret", u.secret)
				return b.measureServer(ctx, kind, db, func(srv server) (figures, error) { return u.measure(ctx, db, srv) })
			})
		}
		result.rows, err = b.compare(ctx,
			granting("1 table", 1, 1), granting(fmt.Sprintf("1 of %d tables", many), many, 1), granting(fmt.Sprintf("all of %d tables", many), many, many))
		return err
	})
	return result, err
}

// users each have a token for their own rows of some tables. The first stays subscribed, and is not counted.
type users struct {
	secret  string
	tables  []string
	cursors []string
}

func (u users) at(srv server, user int) server {
	// Signing with HS256 cannot fail.
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
		"sub": account(user), "exp": time.Now().Add(time.Hour).Unix(),
		"pgfeed": []map[string][]string{{"tables": u.tables, "where.owner": {account(user)}}},
	}).SignedString([]byte(u.secret))
	return srv.asking("access_token=" + token + "&cursor=" + u.cursors[user])
}

func (u users) measure(ctx context.Context, db *database, srv server) (figures, error) {
	if _, err := db.pool.Exec(ctx, "CREATE EXTENSION pg_stat_statements"); err != nil {
		return nil, err
	}
	first, err := keepSubscribed(ctx, u.at(srv, 0))
	if err != nil {
		return nil, err
	}
	defer func() { _ = first.dismiss() }() // Its waits tell of a failure.

	result := figures{}
	// The first round leaves the cursors for the second.
	for _, m := range []metric{statementsFromNow, statementsByCursor} {
		began := time.Now()
		all, err := db.countStatements(ctx, func() error { return u.subscribeInTurn(ctx, srv) })
		if err != nil {
			return nil, err
		}
		idle, err := db.countStatements(ctx, func() error { return first.wait(time.After(time.Since(began))) })
		if err != nil {
			return nil, err
		}
		// What is left of the background is a fraction, which must not decide the verdict.
		result[m] = math.Round((all-idle)/float64(len(u.cursors)-1)*10) / 10
	}
	return result, nil
}

func (u users) subscribeInTurn(ctx context.Context, srv server) error {
	for user := 1; user < len(u.cursors); user++ {
		s, err := subscribe(ctx, u.at(srv, user), request{}, new(atomic.Int64))
		if err != nil {
			return err
		}
		u.cursors[user], err = s.start, s.receiveUntil(func() bool { return s.live })
		s.socket.close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (db *database) countStatements(ctx context.Context, during func() error) (float64, error) {
	if _, err := db.pool.Exec(ctx, "SELECT pg_stat_statements_reset()"); err != nil {
		return 0, err
	}
	if err := during(); err != nil {
		return 0, err
	}
	return db.number(ctx, workingStatementsSQL)
}
