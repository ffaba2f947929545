package indexer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

func (t *table) place() []term { return append([]term{t.block}, t.order...) }

// isOrderUnique reports whether an index shows that no two rows have the same place, unless they have a NULL in it.
func (t *table) isOrderUnique() bool {
	return slices.ContainsFunc(t.Indexes, func(i index) bool {
		return i.IsUnique && !slices.ContainsFunc(i.Columns, func(name string) bool {
			return !slices.ContainsFunc(t.place(), func(part term) bool { return isSameKey(name, part.name) })
		})
	})
}

// mayTieSQL holds for a row that may share its place. It is empty if none can.
func (t *table) mayTieSQL() string {
	if !t.isOrderUnique() {
		return "true"
	}
	var nulls []string
	for _, part := range t.order {
		if part.IsNullable {
			nulls = append(nulls, part.sql+" IS NULL")
		}
	}
	return strings.Join(nulls, " OR ")
}

// tieSQL orders the rows that share their place, so that each still has the same one in every read.
func (t *table) tieSQL() string {
	var key []string
	if i := slices.IndexFunc(t.Indexes, func(i index) bool { return i.IsPrimary }); i >= 0 {
		for _, name := range t.Indexes[i].Columns {
			key = append(key, "r."+quote(name))
		}
	}
	return "CASE WHEN " + cmp.Or(t.mayTieSQL(), "false") + " THEN concat(" + cmp.Or(strings.Join(key, ", ' ', "), "ROW(r.*)") + `) END COLLATE "C"`
}

// sortKeySQL takes text. It pads a hexadecimal number, and digits that stand alone or end an id, so that 9 comes before 10.
func sortKeySQL(text string) string {
	return strings.ReplaceAll(`CASE
		WHEN @ ~ '(^|[-_:./#])[0-9]+$' THEN rtrim(@, '0123456789') || repeat('0', 78 - length(@) + length(rtrim(@, '0123456789'))) || substr(@, length(rtrim(@, '0123456789')) + 1)
		WHEN length(@) < 66 AND @ ~ '^0x[0-9a-fA-F]+$' THEN '0x' || lpad(substr(@, 3), 64, '0') ELSE @ END`, "@", "("+text+")::text")
}

// planOrder lines up the tables' order columns. One that has fewer comes first, as a transaction does before its logs.
func (c *catalog) planOrder() error {
	longest := slices.MaxFunc(c.tables, func(a, b table) int { return len(a.order) - len(b.order) })
	for i := range c.tables {
		c.tables[i].sortSQL = ""
	}
	for position, model := range longest.order {
		name, nulls := fmt.Sprint("order_", position), ""
		sortedBy := name
		if model.Category == "S" {
			sortedBy, c.sortsText = name+"_key", true
		}
		for i := range c.tables {
			t, value := &c.tables[i], "NULL::"+model.SQL
			if position >= len(t.order) {
				nulls = " NULLS FIRST"
			} else if own := t.order[position]; own.ID != model.ID && (own.Category != model.Category || own.Category != "N" && own.Category != "S") {
				return misfit("the order of %s has a %s where that of %s has a %s, so their rows cannot be sorted together; cast one, as in %s::bigint",
					t.Name, own.Name, longest.Name, model.Name, own.name)
			} else {
				value = own.sql
			}
			// The order must not depend on the locale, which may differ from one copy of the database to the next.
			if model.IsCollatable {
				value += ` COLLATE "C"`
			}
			t.sortSQL += value + " AS " + name + ", "
			if sortedBy != name {
				t.sortSQL += sortKeySQL(value) + " AS " + sortedBy + ", "
			}
		}
		c.markedSQL, c.orderSQL = c.markedSQL+name+", ", c.orderSQL+sortedBy+nulls+", "
		if sortedBy != name {
			// 7 and 007 have one key.
			c.orderSQL += name + ", "
		}
	}
	for i := range c.tables {
		c.tables[i].sortSQL += fmt.Sprintf("%d AS source, %s AS tie", i, c.tables[i].tieSQL())
	}
	c.markedSQL += "source, tie"
	// Postgres sorts again even by a constant.
	if len(c.tables) == 1 && len(longest.order) > 0 && longest.mayTieSQL() == "" {
		c.orderSQL = strings.TrimSuffix(c.orderSQL, ", ")
	} else {
		c.orderSQL += "source, tie"
	}
	return nil
}
