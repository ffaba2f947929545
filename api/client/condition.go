package client

import (
	"database/sql/driver"
	"encoding"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// placeholders also finds what is in quotes, where a question mark is none. A quote that is never closed reaches to the end.
var placeholders = regexp.MustCompile(`'[^']*'?|"[^"]*"?|\?`)

// Condition returns the value of "where" for [Options.Request], with each ? replaced by one of the values.
// Those stay values whatever is in them. They may be what database/sql takes, or have MarshalText. A slice is a list, as for "id IN (?)".
func Condition(text string, values ...any) (condition string, err error) {
	used := 0
	condition = placeholders.ReplaceAllStringFunc(text, func(found string) string {
		if found != "?" {
			return found
		}
		if used++; used > len(values) || err != nil {
			return ""
		}
		var spelled string
		spelled, err = spellList(values[used-1])
		return " " + spelled + " "
	})
	if err == nil && used != len(values) {
		err = fmt.Errorf("the condition has %d placeholders outside quotes, for %d values", used, len(values))
	}
	if err != nil {
		return "", err
	}
	return condition, nil
}

func spellList(value any) (_ string, err error) {
	list := reflect.ValueOf(value)
	if _, isValue := value.(driver.Valuer); isValue || list.Kind() != reflect.Slice || list.Type().Elem().Kind() == reflect.Uint8 {
		return spellValue(value)
	}
	spelled := make([]string, list.Len())
	for i := 0; err == nil && i < len(spelled); i++ {
		spelled[i], err = spellValue(list.Index(i).Interface())
	}
	return strings.Join(spelled, ", "), err
}

func spellValue(value any) (string, error) {
	plain, err := driver.DefaultParameterConverter.ConvertValue(value)
	if marshaler, isText := value.(encoding.TextMarshaler); isText && (err != nil || reflect.ValueOf(value).Kind() == reflect.Slice) {
		var text []byte
		text, err = marshaler.MarshalText()
		plain = string(text)
	}
	if err != nil {
		return "", fmt.Errorf("a value of the condition: %w", err)
	}
	switch plain := plain.(type) {
	case nil:
		return "NULL", nil
	case string:
		return "'" + strings.ReplaceAll(plain, "'", "''") + "'", nil
	case []byte:
		return fmt.Sprintf(`'\x%x'`, plain), nil
	case time.Time:
		return "'" + plain.UTC().Format(time.RFC3339Nano) + "'", nil
	case float64:
		text := strconv.FormatFloat(plain, 'g', -1, 64)
		if math.IsNaN(plain) || math.IsInf(plain, 0) {
			return "'" + text + "'", nil
		}
		return text, nil
	}
	return fmt.Sprint(plain), nil
}

// Columns returns the list "columns" for [Options.Request], whatever commas, quotes and capitals are in the names.
func Columns(names ...string) []string {
	// The list is never nil, which would be sent as no limit at all.
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
	}
	return quoted
}
