package busmw

import (
	"context"
	"math"
	"reflect"
	"testing"
	"time"
)

func TestGoValuesTravelAsTheirJSON(t *testing.T) {
	type item struct {
		ID     uint64 `json:"id"`
		Hidden string `json:"-"`
	}
	data, err := encode(Result{"items": []item{{math.MaxUint64, "x"}}, "small": uint8(200), "cut": "é"[:1]})
	if err != nil {
		t.Fatal(err)
	}
	got, err := decodeMap(data)
	want := Map{"items": []any{map[string]any{"id": uint64(math.MaxUint64)}}, "small": int64(200), "cut": "\uFFFD"}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %#v, %v", got, err)
	}
}

func TestWhatIsNotJSONIsRefused(t *testing.T) {
	loop := Map{}
	loop["loop"] = loop
	for name, value := range map[string]any{"loop": loop, "NaN": math.NaN(), "function": func() {}} {
		if _, err := encode(Result{"value": value}); err == nil {
			t.Errorf("a %s was encoded", name)
		}
	}
}

func TestAPanicIsAFailure(t *testing.T) {
	plugin := NewPlugin("one")
	plugin.On("hook", "careless", func(context.Context, *Call) (Result, error) { panic("oops") })
	j := &job{wireCall: &wireCall{Event: []byte{0x80}}, message: &message{Hook: "hook"}}
	if _, err := (&runner{plugin: plugin}).invoke(context.Background(), j, "careless"); err == nil {
		t.Fatal("it counted as no opinion")
	}
}

func TestAContextEndsForThoseWhoLookEarlyOrLate(t *testing.T) {
	early, late := &budgetContext{deadline: time.Now().Add(time.Hour)}, &budgetContext{deadline: time.Now().Add(time.Hour)}
	child, cancel := context.WithCancel(early)
	defer cancel()
	early.end()
	late.end()
	<-child.Done()
	if late.Err() != context.Canceled {
		t.Fatalf("got %v", late.Err())
	}
}
