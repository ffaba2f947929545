package filter

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	// wordToken is a keyword or a name without quotes, in lower case.
	wordToken
	nameToken
	textToken
	numberToken
	// claimToken has the claim's path as gjson takes it.
	claimToken
	symbolToken
)

type token struct {
	kind tokenKind
	// text has no quotes, and typed is as it was written.
	text, typed string
	// at is the number of its first character.
	at int
}

// keywords are the words that name no column without quotes. Postgres has more, such as from and to, which are never in doubt here.
var keywords = []string{"all", "and", "any", "between", "exists", "false", "in", "is", "not", "null", "or", "select", "true", "where"}

func (t token) isName() bool {
	return t.kind == nameToken || t.kind == wordToken && !slices.Contains(keywords, t.text)
}

func (t token) is(text string) bool {
	return (t.kind == wordToken || t.kind == symbolToken) && t.text == text
}

func (t token) String() string {
	if t.kind == endToken {
		return "the end"
	}
	return fmt.Sprintf("%.40q", t.typed)
}

const (
	numberSyntax = `[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?`
	wordSyntax   = `[\pL_][\pL\pM\pN_$]*`
	nameSyntax   = `"(?:[^"]|"")+"`
	partSyntax   = `(?:[\pL\pN_]+|` + nameSyntax + `)`
)

var (
	wholeNumber = regexp.MustCompile(`^` + numberSyntax + `$`)
	claimPart   = regexp.MustCompile(partSyntax)
	patterns    = []struct {
		kind tokenKind
		*regexp.Regexp
	}{
		{textToken, regexp.MustCompile(`^'(?:[^']|'')*'`)},
		{numberToken, regexp.MustCompile(`^` + numberSyntax + `[\pL\pN_]*`)},
		{wordToken, regexp.MustCompile(`^` + wordSyntax)},
		{nameToken, regexp.MustCompile(`^` + nameSyntax)},
		{claimToken, regexp.MustCompile(`^:` + partSyntax + `(?:\.` + partSyntax + `)*`)},
		{symbolToken, regexp.MustCompile(`^(?s:<=|>=|<>|!=|==|::|&&|\|\||--|->|.)`)},
	}
)

// lexer splits a condition into tokens.
type lexer struct {
	rest string
	// read counts the characters before rest.
	read int
}

func (l *lexer) skip(bytes int) {
	l.read, l.rest = l.read+utf8.RuneCountInString(l.rest[:bytes]), l.rest[bytes:]
}

func (l *lexer) next() (t token) {
	l.skip(len(l.rest) - len(strings.TrimLeftFunc(l.rest, unicode.IsSpace)))
	t.at = l.read + 1
	for i := 0; t.typed == "" && l.rest != ""; i++ {
		t.kind, t.typed = patterns[i].kind, patterns[i].FindString(l.rest)
	}
	l.skip(len(t.typed))
	switch t.text = t.typed; t.kind {
	case wordToken:
		t.text = LowerASCII(t.typed)
	case nameToken, textToken:
		t.text = unquote(t.typed)
	case claimToken:
		parts := claimPart.FindAllString(t.typed, -1)
		for i, part := range parts {
			parts[i] = gjson.Escape(unquote(part))
		}
		t.text = strings.Join(parts, ".")
	}
	// The copy keeps a subscription from holding on to its whole request.
	t.text = strings.Clone(t.text)
	return t
}

func unquote(text string) string {
	if quote := text[:1]; quote == `"` || quote == "'" {
		return strings.ReplaceAll(text[1:len(text)-1], quote+quote, quote)
	}
	return text
}

// hints say what to write in place of what people often try.
var hints = map[string]string{
	"==": "write =", "&&": "write AND", "||": "write OR", "!": "write NOT", ";": "leave it out", "--": "a condition has no comments",
	"::":   "leave the cast out, since a value in quotes is read as its column's type",
	"'":    "a text needs a second quote at its end, and '' for each within it",
	`"`:    "a name in double quotes must have a second one at its end, and cannot be empty",
	"like": noPatterns, "ilike": noPatterns, "similar": noPatterns, "~": noPatterns,
	"‘": plainQuotes, "’": plainQuotes, "“": plainQuotes, "”": plainQuotes, "`": plainQuotes,
	"->": onlyColumns, "+": onlyColumns, "-": onlyColumns, "*": onlyColumns, "/": onlyColumns, "[": onlyColumns,
	"$": noPlaceholders, "?": noPlaceholders, "where": "leave the word out", "join": "a subquery reads one table; put the other in a subquery of its own",
	"distinct": "compare with =, <> and IS NULL",
}

const (
	noPatterns     = "patterns cannot be matched"
	plainQuotes    = "put a value in plain single quotes, as in 'open'"
	onlyColumns    = "only a whole column can be compared, so add a generated column with the value that you need"
	noPlaceholders = "a condition has no placeholders; the clients can build one from values"
)
