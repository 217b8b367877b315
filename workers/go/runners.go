package busmw

import (
	"log"

	"github.com/nats-io/nats.go"
)

// runners keep observers and shadow handlers apart, so that they take no place of a call that a host waits for.
type runners struct{ deciding, observing, shadowing *runner }

func newRunners(plugin *Plugin, link *link, replica string) runners {
	return runners{newRunner(plugin, link, replica), newRunner(plugin, link, replica), newRunner(plugin, link, replica)}
}

func (r runners) all() []*runner { return []*runner{r.deciding, r.observing, r.shadowing} }

func (r runners) receive(delivery *nats.Msg) {
	m, err := readMessage(delivery.Data)
	switch {
	case err != nil:
		log.Printf("busmw: dropped a message: %v", err)
	case len(m.Cancel) > 0:
		for _, each := range r.all() {
			each.cancel(m.Cancel)
		}
	case r.deciding.plugin.wantsOnlyShadows(m):
		r.shadowing.receive(m)
	case observed[m.Hook]:
		r.observing.receive(m)
	default:
		r.deciding.receive(m)
	}
}

func (r runners) busy() bool { return r.deciding.busy() || r.observing.busy() || r.shadowing.busy() }

func (r runners) close() {
	for _, each := range r.all() {
		each.close()
	}
}

func (p *Plugin) wantsOnlyShadows(m *message) bool {
	for _, tier := range m.Tiers {
		for _, w := range tier {
			if s := p.handlers[handlerKey{m.Hook, w.Name}]; s == nil || s.OnError != "log" {
				return false
			}
		}
	}
	return true
}
