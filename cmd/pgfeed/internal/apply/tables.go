package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/pgfeed/pgfeed/reader/changelog"
)

const readTimeout = time.Minute

// Table is an entry for one table, or for all that match a name with *. What it leaves out, a table keeps.
type Table struct {
	Name         string
	Columns, Key []string
	AllColumns   bool
}

// Check refuses a name that can stand for no table.
func (t Table) Check() error {
	if slices.Contains(t.Columns, "*") {
		return errors.New("columns takes no *; write all-columns: true")
	}
	_, _, err := splitName(t.Name)
	return err
}

func (t Table) isPattern() bool { return strings.Contains(t.Name, "*") }

// choice is the entries that match one table.
type choice struct {
	named, matched []Table
}

// merge takes the columns from the entries that give any, so that a broader one cannot show more. Those that name the table come first.
func (c choice) merge() (merged Table, err error) {
	shown, badColumns := c.pick(func(t Table) Table { return Table{Columns: t.Columns, AllColumns: t.AllColumns} })
	keyed, badKey := c.pick(func(t Table) Table { return Table{Key: t.Key} })
	shown.Key = keyed.Key
	return shown, cmp.Or(badColumns, badKey)
}

// pick returns one part of the entries, on which those that give it must agree.
func (c choice) pick(partOf func(Table) Table) (picked Table, err error) {
	for _, entries := range [][]Table{c.named, c.matched} {
		for _, entry := range entries {
			switch part := partOf(entry); {
			case reflect.ValueOf(picked).IsZero():
				picked = part
			case !reflect.ValueOf(part).IsZero() && !reflect.DeepEqual(picked, part):
				return picked, errors.New("two entries give it different columns or keys; give it one of its own")
			}
		}
		if !reflect.ValueOf(picked).IsZero() {
			break
		}
	}
	return picked, nil
}

// alignTables returns the removals of the tables that are not listed.
func (r *Run) alignTables(ctx context.Context) (removals []removal, failures error) {
	if r.feed.Log == nil {
		return nil, nil
	}
	present, err := readCatalog(ctx, r.feed.Pool)
	var known []changelog.Table
	if err == nil && !r.isBare {
		known, err = changelog.Tables(ctx, r.feed.Pool)
	}
	if err != nil {
		return nil, err
	}
	choices, unmatched, misnamed := r.choose(present, known)
	failures = misnamed
	tracked := map[string]*changelog.Table{}
	for i, table := range known {
		tracked[table.PresentName] = &known[i]
	}
	for _, table := range present.relations {
		// The entry that is misspelled may have been meant to hide columns of a table that a pattern matches.
		if choice := choices[table.Name]; choice != nil && ctx.Err() == nil && (misnamed == nil || choice.named != nil) {
			failures = errors.Join(failures, r.alignTable(ctx, table, *choice, tracked[table.Name]))
		}
	}
	for _, table := range known {
		if choices[table.PresentName] == nil {
			if unmatched != "" && r.Prune {
				failures = cmp.Or(failures, fmt.Errorf("nothing is pruned while %s matches no table; correct it or leave it out", unmatched))
			}
			removals = append(removals, removal{
				table: table.Name,
				what:  "the table " + table.Name, step: "stop tracking " + table.Name, key: "tables", isOpen: r.feed.Log.Tables == nil,
				work: func() error {
					_, err := changelog.Untrack(ctx, r.feed.Pool, table.Name)
					return err
				},
			})
		}
	}
	return removals, cmp.Or(ctx.Err(), failures)
}

// choose returns the entries of each table by its present name, and a pattern that matches none.
func (r *Run) choose(present catalog, known []changelog.Table) (choices map[string]*choice, unmatched string, failures error) {
	// A table that has been renamed can still be listed by its name in the log.
	var renamed []*relation
	for _, table := range known {
		if schema, name, _ := splitName(table.Name); table.PresentName != table.Name {
			renamed = append(renamed, &relation{Name: table.PresentName, Schema: schema, Table: name})
		}
	}
	choices = map[string]*choice{}
	of := func(table *relation) *choice {
		choices[table.Name] = cmp.Or(choices[table.Name], &choice{})
		return choices[table.Name]
	}
	for _, entry := range r.feed.Log.Tables {
		found := present.find(entry.Name, present.relations)
		if entry.isPattern() {
			if found = slices.DeleteFunc(found, func(table *relation) bool { return !table.IsPlain }); len(found) == 0 {
				unmatched = entry.Name
				r.say("no table matches %s", entry.Name)
			}
			for _, table := range found {
				of(table).matched = append(of(table).matched, entry)
			}
		} else if found = append(found, present.find(entry.Name, renamed)...); found != nil {
			of(found[0]).named = append(of(found[0]).named, entry)
		} else {
			failures = errors.Join(failures, fmt.Errorf("there is no table %s; %s", entry.Name, quotingHint))
		}
	}
	return choices, unmatched, failures
}

// alignTable takes nil for a table that is not tracked.
func (r *Run) alignTable(ctx context.Context, table *relation, entries choice, tracked *changelog.Table) error {
	if entries.named == nil && tracked == nil && !table.HasKey {
		r.say("%s is passed over, since it has no primary key or unique index on NOT NULL columns", table.Name)
		return nil
	}
	wanted, err := entries.merge()
	columns, unknownColumn := table.columns(wanted.Columns)
	key, unknownKey := table.columns(wanted.Key)
	if unknown := cmp.Or(unknownColumn, unknownKey); unknown != "" {
		err = fmt.Errorf("it has no column %s; it has %s", unknown, strings.Join(table.Columns, ", "))
	}
	if err != nil {
		return fmt.Errorf("track %s: %w", table.Name, err)
	}
	steps := tableSteps(table, tracked, columns, key, wanted.AllColumns)
	if wanted.AllColumns {
		columns = []string{"*"}
	}
	return r.Do(func() error {
		_, err := changelog.TrackWithKey(ctx, r.feed.Pool, table.Name, columns, key)
		return err
	}, steps...)
}

func tableSteps(table *relation, tracked *changelog.Table, columns, key []string, wantsAll bool) (steps []string) {
	if tracked == nil {
		step := "track " + table.Name
		if columns != nil {
			step += ", with only its key and " + strings.Join(columns, ", ")
		}
		return []string{step}
	}
	hasKey := sorted(table.PrimaryKey)
	if tracked.Key != nil {
		hasKey = sorted(tracked.Key)
	}
	if key != nil && !slices.Equal(key, hasKey) {
		steps, hasKey = append(steps, fmt.Sprintf("give %s the key %s, at which its clients rebuild it", table.Name, strings.Join(key, ", "))), key
	}
	switch logged := sorted(columns, hasKey); {
	case wantsAll && tracked.Columns != nil:
		steps = append(steps, fmt.Sprintf("log all columns of %s instead of %s", table.Name, strings.Join(tracked.Columns, ", ")))
	case columns != nil && !slices.Equal(logged, sorted(tracked.Columns)):
		step := fmt.Sprintf("log only the columns %s of %s instead of %s", strings.Join(logged, ", "), table.Name, cmp.Or(strings.Join(tracked.Columns, ", "), "all"))
		if tracked.Columns == nil || !slices.Equal(logged, sorted(logged, tracked.Columns)) {
			step += ", at which its clients rebuild it"
		}
		steps = append(steps, step)
	}
	switch {
	case tracked.Problem != "":
		steps = append(steps, fmt.Sprintf("track %s again, since it is %s", table.Name, tracked.State()))
	case tracked.IsUnmoved:
		steps = append(steps, fmt.Sprintf("move %s from its trigger to the WAL", table.Name))
	}
	return steps
}
