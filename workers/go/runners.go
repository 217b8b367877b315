package busmw

import (
	"log"

	"github.com/nats-io/nats.go"
)

// runners give observed events a runner of their own, so that they never take the place of a call that a host waits for.
type runners struct{ deciding, observing *runner }

func newRunners(plugin *Plugin, link *link, replica string) runners {
	return runners{newRunner(plugin, link, replica), newRunner(plugin, link, replica)}
}

func (r runners) receive(delivery *nats.Msg) {
	m, err := readMessage(delivery.Data)
	switch {
	case err != nil:
		log.Printf("busmw: dropped a message: %v", err)
	case len(m.Cancel) > 0:
		r.deciding.cancel(m.Cancel)
		r.observing.cancel(m.Cancel)
	case observed[m.Hook]:
		r.observing.receive(m)
	default:
		r.deciding.receive(m)
	}
}

func (r runners) busy() bool { return r.deciding.busy() || r.observing.busy() }

func (r runners) close() {
	r.deciding.close()
	r.observing.close()
}
