package wire

import (
	"encoding/json"
	"reflect"
	"testing"
)

func FuzzSubscription(f *testing.F) {
	f.Add([]byte(`{"type":"subscribe","accounts":["a",1,true],"start_block":9007199254740993,"cursor":null}`))
	f.Add([]byte(`{"a":[[]]} {}`))
	f.Fuzz(func(t *testing.T, message []byte) {
		request, err := FromJSON(message)
		if err != nil {
			if refusal := Reportable(t.Context(), err); refusal == nil || !json.Valid(ErrorJSON(refusal)) {
				t.Fatalf("%v cannot be told to a client", err)
			}
			return
		}
		respelled, _ := json.Marshal(request)
		if again, err := FromJSON(respelled); err != nil || !reflect.DeepEqual(again, request) {
			t.Errorf("%q came back as %q, %v", request, again, err)
		}
	})
}
