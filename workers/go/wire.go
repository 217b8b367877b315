package busmw

import (
	"regexp"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

// The messages and times of docs/protocol.md.

const (
	version        = 1
	heartbeatEvery = time.Second
	workingEvery   = 100 * time.Millisecond
)

var token = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)

// A message from a coordinator holds either calls or cancellations.
type message struct {
	V           int        `msgpack:"v"`
	Cancel      []string   `msgpack:"cancel"`
	Coordinator string     `msgpack:"coordinator"`
	Hook        string     `msgpack:"hook"`
	Tiers       [][]wanted `msgpack:"tiers"`
	Calls       []wireCall `msgpack:"calls"`
}

type wanted struct {
	Name     string `msgpack:"name"`
	BudgetMs int64  `msgpack:"budgetMs"`
}

func (w wanted) budget() time.Duration { return time.Duration(w.BudgetMs) * time.Millisecond }

type wireCall struct {
	ID          string   `msgpack:"id"`
	EventID     string   `msgpack:"eventId"`
	Now         int64    `msgpack:"now"`
	Event       []byte   `msgpack:"event"`
	Ctx         []byte   `msgpack:"ctx"`
	Rewrote     []string `msgpack:"rewrote"`
	Traceparent string   `msgpack:"traceparent"`
	Resolution  string   `msgpack:"resolution"`
}

type answers struct {
	V       int       `msgpack:"v"`
	Replica string    `msgpack:"replica"`
	Answers []*answer `msgpack:"answers"`
}

// An answer with nothing but its ID means "still working".
type answer struct {
	ID         string            `msgpack:"id"`
	Results    results           `msgpack:"results,omitempty"`
	Errors     map[string]string `msgpack:"errors,omitempty"`
	Ms         times             `msgpack:"ms,omitempty"`
	QueuedMs   float64           `msgpack:"queuedMs,omitempty"`
	Overloaded bool              `msgpack:"overloaded,omitempty"`
}

// results and times are written as maps by handler name, without the cost of building one for each call.
type (
	results []*report
	times   []*report
)

func (reports results) EncodeMsgpack(e *msgpack.Encoder) error {
	return byName(e, reports, func(r *report) error {
		if r.result == nil {
			return e.EncodeNil()
		}
		return r.result.EncodeMsgpack(e)
	})
}

func (reports times) EncodeMsgpack(e *msgpack.Encoder) error {
	return byName(e, reports, func(r *report) error { return e.EncodeFloat64(r.took.Seconds() * 1000) })
}

func byName(e *msgpack.Encoder, reports []*report, value func(*report) error) error {
	err := e.EncodeMapLen(len(reports))
	for i := 0; i < len(reports) && err == nil; i++ {
		if err = e.EncodeString(reports[i].name); err == nil {
			err = value(reports[i])
		}
	}
	return err
}

// A report is what became of one handler: a failure, or else its result, which is nil for no opinion.
type report struct {
	name    string
	took    time.Duration
	result  msgpack.RawMessage
	failure string
}
