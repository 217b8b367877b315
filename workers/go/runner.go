package busmw

import (
	"container/list"
	"errors"
	"fmt"
	"log"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	maxQueued    = 10_000
	maxHeldBytes = 256 << 20
	// How long a slow call's answer is kept, for a resend that crosses it on the way.
	rememberFor = 2 * time.Second
)

// A job is one call inside a worker.
type job struct {
	*wireCall
	message  *message
	received time.Time
	started  time.Time
	finished time.Time
	queued   *list.Element // its place, until it starts

	decoding sync.Once
	event    map[string]any // never given out, and never changed
	eventErr error

	tier       int    // an index into the message's tiers
	tasks      []task // of that tier
	left       int    // of those tasks, the ones that have not answered
	spoke      bool
	overloaded atomic.Bool // the outbox reads it without the lock
	reports    []report
}

// A task is one handler's part in a job.
type task struct {
	ctx  budgetContext
	job  *job
	name string
	done bool
}

// A runner runs one plugin's calls, tier by tier, within their budgets, and up to a cap.
type runner struct {
	plugin *Plugin
	link   *link
	lanes  *lanes

	mu        sync.Mutex // guards what follows, and every job and task
	outbox    *outbox
	jobs      map[string]*job
	answered  map[string]*job
	queue     list.List     // those of the jobs that have not started, oldest first
	usual     time.Duration // a moving average of a call's time
	heldBytes int
	ticking   bool
	closed    bool
}

func newRunner(plugin *Plugin, link *link, replica string) *runner {
	r := &runner{plugin: plugin, link: link, jobs: map[string]*job{}, answered: map[string]*job{}}
	r.outbox = newOutbox(link, replica, &r.mu)
	r.lanes = &lanes{run: r.run, next: make(chan *task)}
	return r
}

func (r *runner) cancel(ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range ids {
		if j := r.jobs[id]; j != nil {
			r.end(j)
		}
	}
	r.startQueued(time.Now())
}

func (r *runner) receive(m *message) {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range m.Calls {
		r.admit(&job{wireCall: &m.Calls[i], message: m, received: now})
	}
	r.startQueued(now)
	r.keepTime(workingEvery / 2)
}

func readMessage(data []byte) (*message, error) {
	m := new(message)
	if err := msgpack.Unmarshal(data, m); err != nil {
		return nil, err
	}
	if m.V != version {
		return nil, fmt.Errorf("it is not of protocol version %d", version)
	}
	if len(m.Calls) == 0 {
		return m, nil
	}
	if !token.MatchString(m.Coordinator) {
		return nil, errors.New("its coordinator is no token")
	}
	named := len(m.Tiers) > 0
	for _, tier := range m.Tiers {
		named = named && len(tier) > 0
	}
	if !named {
		return nil, errors.New("a call must name a handler in each tier")
	}
	return m, nil
}

func (r *runner) admit(j *job) {
	switch {
	case r.closed:
	case r.jobs[j.ID] != nil:
		r.outbox.add(r.jobs[j.ID])
	case r.answered[j.ID] != nil:
		r.outbox.add(r.answered[j.ID])
	case r.isOverloaded(j.message):
		j.overloaded.Store(true)
		r.outbox.add(j)
	default:
		r.jobs[j.ID] = j
		r.heldBytes += len(j.Event) + len(j.Ctx)
		j.queued = r.queue.PushBack(j)
		r.startQueued(j.received)
	}
}

// isOverloaded says that there is no room, or that a new call would spend more than a third of its budget in the queue.
func (r *runner) isOverloaded(m *message) bool {
	queued := r.queue.Len()
	if queued >= maxQueued || r.heldBytes > maxHeldBytes {
		return true
	}
	return queued > 0 && r.usual*time.Duration(queued)/time.Duration(r.plugin.Concurrency) > m.budget()/3
}

// budget is the longest in the first tier: a handler with a shorter one times out alone.
func (m *message) budget() (longest time.Duration) {
	for _, w := range m.Tiers[0] {
		if w.budget() > longest {
			longest = w.budget()
		}
	}
	return longest
}

func (r *runner) startQueued(now time.Time) {
	for r.queue.Len() > 0 && len(r.jobs)-r.queue.Len() < r.plugin.Concurrency {
		j := r.queue.Remove(r.queue.Front()).(*job)
		j.queued, j.started = nil, now
		r.beginTier(j, j.received)
	}
}

func (r *runner) beginTier(j *job, now time.Time) {
	tier := j.message.Tiers[j.tier]
	j.tasks, j.left = make([]task, len(tier)), len(tier)
	j.reports = append(make([]report, 0, len(j.reports)+len(tier)), j.reports...)
	for i, w := range tier {
		t := &j.tasks[i]
		t.job, t.name, t.ctx.deadline, t.ctx.traceparent = j, w.Name, now.Add(w.budget()), j.Traceparent
		r.lanes.start(t)
	}
}

const maxError = 16384

func (r *runner) run(t *task) {
	start := time.Now()
	result, err := r.invoke(&t.ctx, t.job, t.name)
	now := time.Now()
	outcome := report{name: t.name, took: now.Sub(start), result: result}
	if err != nil {
		// The text may quote a secret, which only the bus can mask. So it is not printed, and is never cut.
		text := fmt.Sprint(err)
		if len(text) > maxError {
			text = fmt.Sprintf("an error of %d bytes", len(text))
		}
		outcome.result, outcome.failure = nil, firstOf(wellFormed(text), "an empty error")
		if t.ctx.Err() == nil {
			log.Printf("busmw: %s/%s failed with %T; see `busmw log %s`", r.plugin.name, t.name, err, t.job.EventID)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.done {
		return
	}
	// Past the budget a handler returns only because it was stopped, and what it says then is no answer.
	late := !now.Before(t.ctx.deadline)
	if !late {
		t.job.reports = append(t.job.reports, outcome)
	}
	r.advance(t, late || err != nil || result != nil, now)
	r.startQueued(now)
}

// advance notes that one handler is done. The call stops after the first tier that has anything to say.
func (r *runner) advance(t *task, spoke bool, now time.Time) {
	j := t.job
	t.done = true
	t.ctx.end()
	j.spoke = j.spoke || spoke
	j.left--
	if j.left == 0 && !j.spoke && j.tier+1 < len(j.message.Tiers) {
		j.tier++
		r.beginTier(j, now)
	}
	if j.left > 0 {
		r.outbox.addPart(j)
		return
	}
	r.outbox.add(j)
	r.usual += (now.Sub(j.started) - r.usual) / 8
	r.end(j)
	if now.Sub(j.received) > workingEvery {
		j.finished = now
		r.answered[j.ID] = j
	}
}

func (r *runner) end(j *job) {
	delete(r.jobs, j.ID)
	if j.queued != nil {
		r.queue.Remove(j.queued)
	}
	r.heldBytes -= len(j.Event) + len(j.Ctx)
	for i := range j.tasks {
		if t := &j.tasks[i]; !t.done {
			t.done = true
			t.ctx.end()
		}
	}
}

func (r *runner) keepTime(after time.Duration) {
	if !r.ticking && len(r.jobs)+len(r.answered) > 0 {
		r.ticking = true
		time.AfterFunc(after, r.tick)
	}
}

// tick gives up on handlers that run on past their budget, and says "still working" for the rest.
func (r *runner) tick() {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	for _, j := range r.jobs {
		if j.queued != nil && now.Sub(j.received) > j.message.budget()/2 {
			r.end(j) // another replica can yet answer in time
			j.overloaded.Store(true)
			r.outbox.add(j)
			continue
		}
		for i := range j.tasks {
			if t := &j.tasks[i]; !t.done && now.After(t.ctx.deadline) {
				r.advance(t, true, now) // the coordinator keeps the same time, and needs no word of it
			}
		}
		if r.jobs[j.ID] == j && now.Sub(j.received) > workingEvery/4 {
			r.outbox.remind(j)
		}
	}
	for id, j := range r.answered {
		if now.Sub(j.finished) > rememberFor {
			delete(r.answered, id)
		}
	}
	r.startQueued(now)
	r.ticking = false
	r.keepTime(workingEvery)
}

func (r *runner) busy() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.jobs) > 0
}

func (r *runner) close() {
	r.mu.Lock()
	for _, j := range r.jobs {
		r.end(j)
	}
	r.closed = true
	close(r.lanes.next)
	r.mu.Unlock()
	r.outbox.close()
}
