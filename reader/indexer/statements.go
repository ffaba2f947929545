package indexer

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/pgfeed/pgfeed/internal/lib/pgtx"
)

// statements are those that do not depend on a stream's filter.
type statements struct {
	// measureSQL takes the block after which to measure, the last, and the one after which to take digests too.
	measureSQL string
	// nextSQL finds the first block with rows after one, and previousSQL the last up to one.
	nextSQL, previousSQL string
	// countSQL takes the block after which to count, the last, and the most rows. It returns how many of the newest there are, and their lowest block.
	countSQL string
	// markSQL takes a place, and returns the mark of its row.
	markSQL string
	// lookSQL takes a [lookPlan], a [promise] and the confirmations, and tipSQL then a cursor's block and whether the stream is reversible.
	lookSQL, tipSQL string
}

// each joins what write makes of every table.
func (c *catalog) each(separator string, write func(i int, t *table) string) string {
	var parts []string
	for i := range c.tables {
		if part := write(i, &c.tables[i]); part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, separator)
}

func (t *table) blockSQL() string { return t.block.sql }

// fromSQL selects the table's rows, as r, whose block meets a condition.
func (t *table) fromSQL(blockCondition string) string {
	return "FROM " + t.sqlName() + " r WHERE " + t.conditionSQL + " AND " + t.blockSQL() + " " + blockCondition
}

func between(after, through string) string { return "BETWEEN (" + after + ") + 1 AND " + through }

// edgeSQL is the least or the greatest block with rows that meets a condition.
func (c *catalog) edgeSQL(aggregate, blockCondition string) string {
	return map[string]string{"min": "least(", "max": "greatest("}[aggregate] + c.each(", ", func(_ int, t *table) string {
		return "(SELECT " + aggregate + "(" + t.blockSQL() + ")::bigint " + t.fromSQL(blockCondition) + ")"
	}) + ")"
}

// blocksSQL returns four numbers for each block with rows in a range: its own, its rows, its stamp and its digest, as [block] has them.
func (c *catalog) blocksSQL(after, through, hashedAfter string) string {
	rows := c.each(" UNION ALL ", func(i int, t *table) string {
		// Without the commas at its end, a row's text stays the same when a column of NULLs is added. Trimming bytes is several times faster than trimming text.
		digest := fmt.Sprintf(`hashtextextended(convert_from(rtrim(convert_to(ROW(r.*)::text, 'SQL_ASCII'), ',)'), getdatabaseencoding()) COLLATE "C", %d)`, i)
		stamp := "hash_record_extended(ROW(r.ctid, r.xmin, r.tableoid), 0)"
		if t.Kind == "v" || t.Kind == "f" {
			stamp = digest
		}
		return fmt.Sprintf("SELECT %s::bigint AS block, %s AS stamp, CASE WHEN %[1]s > %[3]s THEN %[4]s ELSE 0 END AS digest %[5]s",
			t.blockSQL(), stamp, hashedAfter, digest, t.fromSQL(between(after, through)))
	})
	return "ARRAY(SELECT unnest(ARRAY[block, count(*), bit_xor(stamp), bit_xor(digest)]) FROM (" + rows + ") measured GROUP BY block ORDER BY block)"
}

// markOfRowSQL is a digest of a numbered row's order, and never 0.
func (c *catalog) markOfRowSQL() string {
	return "hash_record(ROW(" + c.markedSQL + ")) | 1"
}

// rowsSQL returns the rows of [catalog.numberedSQL] that have data, with their sizes.
func (c *catalog) rowsSQL(blockCondition string, wanted func(*table) string) string {
	return `SELECT *, octet_length(data) + ` + strconv.Itoa(envelopeBytes) + ` AS bytes FROM (` + c.numberedSQL(blockCondition, wanted) + `) numbered WHERE data IS NOT NULL`
}

func noRows(*table) string { return "false" }

// numberedSQL numbers all the rows of some blocks. Only those have data for which wanted gives a condition that holds.
func (c *catalog) numberedSQL(blockCondition string, wanted func(*table) string) string {
	rows := c.each(" UNION ALL ", func(_ int, t *table) string {
		data := "to_json(r.*)::text"
		if t.HasRawText {
			data = "convert_to(" + data + ", 'SQL_ASCII')"
		}
		return fmt.Sprintf("SELECT %s::bigint AS block, %s, CASE WHEN %s THEN %s END AS data %s", t.blockSQL(), t.sortSQL, wanted(t), data, t.fromSQL(blockCondition))
	})
	return `SELECT *, row_number() OVER (PARTITION BY block ORDER BY ` + c.orderSQL + ` ROWS UNBOUNDED PRECEDING) - 1 AS seq FROM (` + rows + `) found`
}

const (
	// A look measures up to this many new blocks, and this many that have become final.
	lookBlocks, lookFinalBlocks = 64, 256
	// tipBlocks is how far a read in one statement may go.
	tipBlocks = 8
)

func (c *catalog) writeStatements(status string) statements {
	status = ` FROM (SELECT *, least(kept, head - $7::bigint) AS final FROM (
		SELECT *, least(head, greatest(reported, CASE pg_postmaster_start_time() WHEN $6::timestamptz THEN $5::bigint END)) AS kept FROM (
			SELECT json_agg(s)::text AS fields, max(coalesce(head::bigint, -1)) AS head, max(coalesce(final::bigint, -1)) AS reported, pg_current_snapshot()::text AS snapshot
			FROM (SELECT * FROM (` + status + `
			) s LIMIT 2) s) s) s OFFSET 0) status`
	// No range has rows while the snapshot is the one in which the window was made.
	ifChanged := func(through string) string { return "CASE WHEN status.snapshot <> $1 THEN least(" + through + ") END" }
	// The star is spelled out whenever Postgres plans the statement, as it does after DDL. The join locks the table first,
	// so that an ALTER cannot commit between these names and the digests.
	columnNames := c.each(" || ", func(_ int, t *table) string {
		return "(SELECT to_json(r.*)::text FROM (SELECT t.* FROM (SELECT) one LEFT JOIN " + t.sqlName() + " t ON false) r)"
	})
	look := `
		SELECT status.fields, status.head, status.reported, status.kept, status.final, hashtext(` + columnNames + `),
		       status.snapshot, pg_postmaster_start_time(), clock_timestamp(), pg_is_in_recovery(),
		       ` + c.blocksSQL("$4::bigint", ifChanged("status.final, $2::bigint, $4 + "+strconv.Itoa(lookFinalBlocks)), "$3::bigint") + `
		       || ` + c.blocksSQL("$2", ifChanged("status.head, $3 + "+strconv.Itoa(lookBlocks)), "$3")

	reach := "least(CASE WHEN $9 THEN status.head ELSE status.final END, $8 + " + strconv.Itoa(tipBlocks) + ")"
	tip := c.rowsSQL(between("$8::bigint", reach), func(*table) string { return "true" })
	return statements{
		measureSQL: "SELECT " + c.blocksSQL("$1::bigint", "$2::bigint", "$3::bigint"),
		countSQL: "SELECT count(*), min(block) FROM (SELECT block FROM (" + c.each(" UNION ALL ", func(_ int, t *table) string {
			return "(SELECT " + t.blockSQL() + "::bigint AS block " + t.fromSQL(between("$1::bigint", "$2::bigint")) + " ORDER BY " + t.blockSQL() + " DESC LIMIT $3)"
		}) + ") found ORDER BY block DESC LIMIT $3) newest",
		nextSQL:     "SELECT " + c.edgeSQL("min", "> $1::bigint"),
		previousSQL: "SELECT " + c.edgeSQL("max", "<= $1::bigint"),
		markSQL:     "SELECT (SELECT " + c.markOfRowSQL() + " FROM (" + c.numberedSQL("= $1::bigint", noRows) + ") numbered WHERE seq = $2)",
		lookSQL:     look + status,
		// The rows come only if they are a small result.
		tipSQL: look + `, is_small, CASE WHEN is_small THEN places END, CASE WHEN is_small THEN data END` + status + `, LATERAL (
			SELECT coalesce(sum(bytes), 0) <= ` + strconv.Itoa(pgtx.SmallResultBytes/2) + ` AS is_small,
			       array_agg(ARRAY[block, seq, source]) AS places, array_agg(data) AS data FROM (` + tip + `) found) tip`,
	}
}
