package wal

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
	"github.com/pgfeed/pgfeed/internal/segment"
	"github.com/pgfeed/pgfeed/reader/changelog/internal/store"
)

// This file has what the reader must ask the database, since the WAL does not say it.

// resolve finds the tracked table of each relation that is new among some items, which belong to the first transactions.
func (r *slotReader) resolve(ctx context.Context, items []item, awaits store.IDs) error {
	var ids store.IDs
	commits := map[*relation]uint64{}
	for i, of := range r.pending.owners(len(items)) {
		want := func(from *relation) {
			if from != nil && !from.isResolved && commits[from] == 0 {
				ids, commits[from] = append(ids, from.RelationID), r.pending.transactions[of].commit
			}
		}
		want(items[i].relation)
		// Their changes may have been appended by an earlier reader.
		for _, from := range items[i].fromWAL {
			want(from)
		}
	}
	if ids == nil {
		return nil
	}
	var members []struct {
		Member       uint32
		Table        string
		From         uint64
		DoubtedUntil uint64 `json:"doubted_until"`
		IsForeign    bool   `json:"is_foreign"`
		Version      string
	}
	if _, err := r.log.Do(ctx, store.Call{Action: "members", Arguments: map[string]store.IDs{"members": ids, "awaits": awaits}, Result: &members}); err != nil {
		return err
	}
	for from, commit := range commits {
		// A table that is tracked under another name later has Postgres describe it again.
		for _, m := range members {
			if m.Member == from.RelationID && m.From <= commit {
				from.table, from.isForeign, from.trustedVersion = m.Table, false, ""
				if commit < m.DoubtedUntil {
					from.isForeign, from.trustedVersion = m.IsForeign, cmp.Or(m.Version, "none")
				}
			}
		}
		names := make([]*[]byte, len(from.Columns))
		for i, c := range from.Columns {
			names[i] = new([]byte(c.Name))
		}
		if err := r.convert(ctx, names, false); err != nil {
			return err
		}
		from.names, from.isResolved = nil, true
		for _, name := range names {
			from.names = append(from.names, string(*name))
		}
	}
	return nil
}

// resolveDescriptions converts those that some items have.
func (r *slotReader) resolveDescriptions(ctx context.Context, items []item) error {
	for i := range items {
		if items[i].marks == nil {
			continue
		}
		for _, d := range items[i].marks.descriptions {
			if d.json != "" {
				continue
			}
			table, text := d.table, d.text
			if err := r.convert(ctx, []*[]byte{&table, &text}, false); err != nil {
				return err
			}
			d.name, d.json = string(table), string(text)
		}
	}
	return nil
}

// finish completes the rows that a speller has made of the WAL's changes.
func (r *slotReader) finish(ctx context.Context, s *speller) error {
	for of, indexes := range s.unspelled {
		var values []*[]byte
		for _, i := range indexes {
			values = append(values, &s.rows[i].Change.Old, &s.rows[i].Change.Data)
		}
		isSpelled, err := r.spellInDatabase(ctx, of, slices.DeleteFunc(values, func(v *[]byte) bool { return *v == nil }))
		if err != nil {
			return err
		}
		for _, i := range indexes {
			if !isSpelled {
				s.rows[i] = lossOf(s.rows[i], "it was given a column that the WAL does not describe, and was altered again before a server had seen that")
			}
		}
	}
	if r.base.Encoding == "UTF8" {
		return nil
	}
	var keys, values []*[]byte
	for i := range s.rows {
		if e := &s.rows[i].Change; s.rows[i].ID == 0 && e.Key != nil {
			keys, values = append(keys, &e.Key), append(values, &e.Data, &e.Old, &e.Context)
		}
	}
	err := cmp.Or(r.convert(ctx, keys, true), r.convert(ctx, values, false))
	for _, key := range keys {
		*key = segment.AppendKey(nil, *key)
	}
	return err
}

// spellInDatabase replaces objects of columns' texts with their rows, unless the table's version has passed.
func (r *slotReader) spellInDatabase(ctx context.Context, of tableVersion, values []*[]byte) (isSpelled bool, err error) {
	arguments, err := json.Marshal(map[string]string{"table": of.table, "version": of.version})
	if err != nil {
		return false, err
	}
	list := slices.Concat([]byte("["), bytes.Join(targetsOf(values), []byte(",")), []byte("]"))
	return r.replace(ctx, values, "SELECT "+r.base.Encoding.Stored("data")+" FROM pgfeed.sequence_changes('spell', $1::text::jsonb, '{}', $2) AS (data json)", string(arguments), list)
}

// convert replaces texts in the database's encoding with UTF-8, as far as it is known what their bytes mean.
func (r *slotReader) convert(ctx context.Context, texts []*[]byte, areKeys bool) error {
	if encoding := r.base.Encoding; encoding == "UTF8" || encoding == "SQL_ASCII" {
		return nil
	}
	texts = slices.DeleteFunc(slices.Clone(texts), func(text *[]byte) bool {
		return !slices.ContainsFunc(*text, func(char byte) bool { return char >= utf8.RuneSelf })
	})
	if len(texts) == 0 {
		return nil
	}
	_, err := r.replace(ctx, texts, `SELECT pgfeed.to_utf8(convert_from(stored, getdatabaseencoding()), $2)
		FROM unnest($1::bytea[]) WITH ORDINALITY texts (stored, n) ORDER BY n`, targetsOf(texts), areKeys)
	return err
}

func targetsOf(pointers []*[]byte) [][]byte {
	targets := make([][]byte, len(pointers))
	for i, pointer := range pointers {
		targets[i] = *pointer
	}
	return targets
}

// replace gives each target a row of a query, if that has as many.
func (r *slotReader) replace(ctx context.Context, targets []*[]byte, sql string, arguments ...any) (isWhole bool, err error) {
	var results [][]byte
	err = store.Calls.Fetch(ctx, r.log.Pool, pgtx.Query{SQL: sql, Arguments: arguments, Read: func(rows pgx.Rows) (err error) {
		results, err = pgx.CollectRows(rows, pgx.RowTo[[]byte])
		return err
	}})
	if err != nil || len(results) != len(targets) {
		return false, err
	}
	for i, target := range targets {
		*target = results[i]
	}
	return true, nil
}
