package busmw

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/vmihailenco/msgpack/v5"
)

const drainFor = 30 * time.Second

// Main serves the plugin as a whole program. It prints a line with "ready", drains on SIGINT or SIGTERM, and exits
// with 1 on an error. A second signal ends the process at once.
func Main(plugin *Plugin) {
	// A worker keeps next to nothing, so the collector would run every few thousand calls. These pages are never touched.
	ballast := make([]byte, 32<<20)
	defer runtime.KeepAlive(ballast)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	go func() {
		<-ctx.Done()
		stop()
	}()
	if err := plugin.Serve(ctx, func() { fmt.Println("worker ready:", plugin.name) }); err != nil {
		fmt.Fprintln(os.Stderr, "busmw:", err)
		os.Exit(1)
	}
}

// Serve runs one replica until ctx ends, then finishes the calls in hand (for 30 s at most) and returns nil.
// It waits for a service if there is none, and calls ready, unless that is nil, once the coordinators know the plugin.
func (p *Plugin) Serve(ctx context.Context, ready func()) error {
	if !token.MatchString(p.name) {
		return fmt.Errorf("plugin %q: its name must be 1 to 64 letters, digits, - or _", p.name)
	}
	if p.Concurrency < 1 {
		return fmt.Errorf("plugin %s: Concurrency must be 1 or more", p.name)
	}
	manifest, err := msgpack.Marshal(map[string]any{"name": p.name, "version": p.Version, "handlers": p.specs})
	if err != nil {
		return err
	}
	id := make([]byte, 6)
	if _, err := rand.Read(id); err != nil {
		return err
	}
	link, err := openLink(p.name)
	if err != nil {
		return err
	}
	r := &replica{id: hex.EncodeToString(id), manifest: manifest, link: link}
	r.runners = newRunners(p, link, r.id)
	defer r.leave()
	if err := r.join(ctx); ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	if ready != nil {
		ready()
	}
	return r.beat(ctx)
}

// A replica listens, registers, sends heartbeats, and leaves without losing a call.
type replica struct {
	id            string
	manifest      msgpack.RawMessage
	revision      string
	link          *link
	runners       runners
	subscriptions []*nats.Subscription
}

func (r *replica) join(ctx context.Context) (err error) {
	if r.revision, err = r.registerPatiently(ctx, Map{"dryRun": true}); err != nil {
		return err
	}
	plugin := r.link.plugin
	for _, place := range []struct{ subject, queue string }{
		{"call.*.*." + plugin + "." + r.revision, plugin},
		{"replica." + plugin + "." + r.id, ""},
	} {
		subscription, err := r.link.subscribe(place.subject, place.queue, r.runners.receive)
		if err != nil {
			return err
		}
		r.subscriptions = append(r.subscriptions, subscription)
	}
	_, err = r.registerPatiently(ctx, nil)
	return err
}

func (r *replica) registerPatiently(ctx context.Context, more Map) (string, error) {
	for attempt := 1; ; attempt++ {
		revision, err := r.register(ctx, more)
		if !errors.Is(err, ErrUnavailable) || ctx.Err() != nil {
			return revision, err
		}
		if attempt == 30 {
			log.Printf("busmw: %s is waiting: %v", r.link.plugin, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func (r *replica) register(ctx context.Context, more Map) (string, error) {
	reply, err := r.tell(ctx, "register", with(more, "manifest", r.manifest), requestWait)
	return reply.Text("revision"), err
}

func (r *replica) beat(ctx context.Context) error {
	registered, ticker := time.Now(), time.NewTicker(heartbeatEvery)
	defer ticker.Stop()
	for !r.link.conn.IsClosed() {
		reply, err := r.tell(ctx, "heartbeat", Map{"revision": r.revision}, heartbeatEvery)
		if err == nil && reply["known"] != true {
			_, err = r.register(ctx, Map{"ageMs": time.Since(registered).Milliseconds()})
		}
		if err != nil && !errors.Is(err, ErrUnavailable) { // decisions go on while the service is away
			log.Printf("busmw: %v", err)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
	return fmt.Errorf("%w: NATS closed the connection (%v)", ErrUnavailable, r.link.conn.LastError())
}

// leave says goodbye first, so that coordinators turn elsewhere before this replica stops listening.
// What fails here needs no remedy: coordinators send again whatever goes unanswered.
func (r *replica) leave() {
	if len(r.subscriptions) == 2 {
		_, _ = r.tell(context.Background(), "heartbeat", Map{"revision": r.revision, "leaving": true}, 3*time.Second)
	}
	end := time.Now().Add(drainFor)
	for _, subscription := range r.subscriptions {
		_ = subscription.Drain()
		for (subscription.IsValid() && r.link.conn.IsConnected() || r.runners.busy()) && time.Now().Before(end) {
			time.Sleep(10 * time.Millisecond)
		}
	}
	r.runners.close()
	_ = r.link.conn.FlushTimeout(time.Second)
	r.link.conn.Close()
}

func (r *replica) tell(ctx context.Context, verb string, body Map, wait time.Duration) (Map, error) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return r.link.ask(ctx, verb, with(body, "replica", r.id))
}
