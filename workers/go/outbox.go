package busmw

import (
	"runtime"
	"sync"
	"time"
)

const (
	batchBytes = 128 << 10
	// How long the first answers of a call wait for the rest of it, which for quick handlers is microseconds away.
	partWait = time.Millisecond
)

// An outbox sends each coordinator all that is ready for it in one message. Its add methods need mu held.
type outbox struct {
	link    *link
	replica string
	wake    chan struct{}
	stop    chan struct{}

	mu      *sync.Mutex
	ready   map[*job][]report
	parts   map[*job]bool
	waiting bool // for the parts
}

func newOutbox(link *link, replica string, mu *sync.Mutex) *outbox {
	o := &outbox{link: link, replica: replica, wake: make(chan struct{}, 1), stop: make(chan struct{}), mu: mu}
	o.ready, o.parts = map[*job][]report{}, map[*job]bool{}
	go o.pump()
	return o
}

// add tells all that is known of the call.
func (o *outbox) add(j *job) {
	delete(o.parts, j)
	o.put(j, j.reports)
}

// addPart is add for a call that has handlers still running.
func (o *outbox) addPart(j *job) {
	o.parts[j] = true
	if !o.waiting {
		o.waiting = true
		time.AfterFunc(partWait, func() {
			o.mu.Lock()
			defer o.mu.Unlock()
			o.waiting = false
			for j := range o.parts {
				o.add(j)
			}
		})
	}
}

// remind says "still working".
func (o *outbox) remind(j *job) { o.put(j, o.ready[j]) }

func (o *outbox) put(j *job, reports []report) {
	o.ready[j] = reports
	select {
	case o.wake <- struct{}{}:
	default:
	}
}

// close returns once all that was ready has been sent.
func (o *outbox) close() {
	o.stop <- struct{}{}
	o.send()
}

func (o *outbox) pump() {
	for {
		select {
		case <-o.wake:
			runtime.Gosched() // handlers that can run now get into the same message
			o.send()
		case <-o.stop:
			return
		}
	}
}

func (o *outbox) send() {
	o.mu.Lock()
	ready := o.ready
	o.ready = map[*job][]report{}
	o.mu.Unlock()
	batches := map[string]*batch{}
	for j, reports := range ready {
		coordinator := j.message.Coordinator
		if batches[coordinator] == nil {
			batches[coordinator] = &batch{outbox: o, coordinator: coordinator}
		}
		batches[coordinator].add(j, reports)
	}
	for _, b := range batches {
		b.send()
	}
}

// A batch is answers for one coordinator. It sends what it holds before it would outgrow a message.
type batch struct {
	outbox      *outbox
	coordinator string
	answers     []*answer
	bytes       int
}

func (b *batch) add(j *job, reports []report) {
	if len(reports) == 0 {
		b.makeRoom(100)
		b.answers = append(b.answers, &answer{ID: j.ID, Overloaded: j.overloaded.Load()})
	}
	var a *answer
	for i := range reports {
		r := &reports[i]
		b.makeRoom(120 + 2*len(r.name) + len(r.result) + len(r.failure))
		if a == nil || len(b.answers) == 0 {
			a = &answer{ID: j.ID, Results: make(results, 0, len(reports)), Ms: make(times, 0, len(reports))}
			a.QueuedMs = j.started.Sub(j.received).Seconds() * 1000
			b.answers = append(b.answers, a)
		}
		a.Ms = append(a.Ms, r)
		switch {
		case r.failure == "":
			a.Results = append(a.Results, r)
		case a.Errors == nil:
			a.Errors = map[string]string{r.name: r.failure}
		default:
			a.Errors[r.name] = r.failure
		}
	}
}

func (b *batch) makeRoom(bytes int) {
	if total := b.bytes + bytes; total > batchBytes || total > b.outbox.link.maxResultBytes() {
		b.send()
	}
	b.bytes += bytes
}

func (b *batch) send() {
	if len(b.answers) > 0 {
		b.outbox.link.answer(b.coordinator, &answers{V: version, Replica: b.outbox.replica, Answers: b.answers})
	}
	b.answers, b.bytes = nil, 0
}
