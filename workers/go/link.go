package busmw

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/vmihailenco/msgpack/v5"
)

const (
	maxEventBytes = 32 << 20
	envelopeBytes = 16 << 10
	requestWait   = 5 * time.Second
)

// ErrUnavailable is wrapped by errors that mean that NATS, the service or its store cannot be reached.
// Trying again later may work.
var ErrUnavailable = errors.New("the bus is unavailable")

// A link is the connection to NATS, as one plugin. It reconnects for ever.
type link struct {
	conn       *nats.Conn
	namespace  string
	plugin     string
	turns      sync.Map     // of updates to state
	maxPayload atomic.Int64 // the connection's own accessor takes the lock that publishing holds
}

func openLink(plugin string) (*link, error) {
	address, err := locate(plugin)
	if err != nil {
		return nil, err
	}
	l := &link{namespace: address.namespace, plugin: plugin}
	connected := func(conn *nats.Conn) { l.maxPayload.Store(conn.MaxPayload()) }
	l.conn, err = nats.Connect(address.servers, append(address.options,
		nats.Name("busmw plugin-"+plugin),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(50*time.Millisecond),
		nats.PingInterval(time.Second),
		nats.ReconnectHandler(connected),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Printf("busmw: %v", err) }),
	)...)
	if err != nil {
		return nil, fmt.Errorf("%w: cannot reach NATS at %s (%v): %s", ErrUnavailable, address.servers, err, address.remedy)
	}
	connected(l.conn)
	return l, nil
}

func (l *link) maxResultBytes() int {
	if room := int(l.maxPayload.Load()) - envelopeBytes; room < maxEventBytes {
		return room
	}
	return maxEventBytes
}

// subscribe returns once the server knows.
func (l *link) subscribe(subject, queue string, receive nats.MsgHandler) (*nats.Subscription, error) {
	subscription, err := l.conn.QueueSubscribe(l.namespace+"."+subject, queue, receive)
	if err == nil {
		err = subscription.SetPendingLimits(-1, maxHeldBytes)
	}
	if err == nil {
		err = l.conn.FlushTimeout(requestWait)
	}
	if err == nil {
		err = l.denial()
	}
	return subscription, err
}

// denial reports what the server has forbidden, which it says only on the side.
func (l *link) denial() error {
	if err := l.conn.LastError(); err != nil && strings.Contains(strings.ToLower(err.Error()), nats.PERMISSIONS_ERR) {
		return fmt.Errorf("these credentials are for another role: %w", err)
	}
	return nil
}

// answer loses what cannot be sent now, as the network might; the coordinator then asks again.
func (l *link) answer(coordinator string, body *answers) {
	data, err := msgpack.Marshal(body)
	if err == nil {
		err = l.conn.Publish(l.namespace+".reply."+coordinator+"."+l.plugin, data)
	}
	if err != nil {
		log.Printf("busmw: an answer was lost: %v", err)
	}
}

// ask sends one request to the service, and returns any error that it replies with.
func (l *link) ask(ctx context.Context, verb string, body Map) (Map, error) {
	data, err := encode(with(body, "v", version))
	if err != nil {
		return nil, err
	}
	bounded, cancel := context.WithTimeout(ctx, requestWait)
	defer cancel()
	response, err := l.conn.RequestWithContext(bounded, l.namespace+".plugin."+l.plugin+"."+verb, data)
	switch {
	case err == nil:
	case errors.Is(err, nats.ErrMaxPayload):
		return nil, err
	case l.denial() != nil:
		return nil, l.denial()
	default:
		return nil, fmt.Errorf("%w: no service answered (%v): start `busmw up` or `busmw serve`", ErrUnavailable, err)
	}
	reply, err := decodeMap(response.Data)
	switch {
	case err != nil || reply["v"] != int64(version):
		return nil, fmt.Errorf("the service does not speak protocol version %d", version)
	case reply.Text("errorKind") == "unavailable":
		return nil, fmt.Errorf("%w: %s", ErrUnavailable, reply.Text("error"))
	case reply["error"] != nil:
		return nil, errors.New(reply.Text("error"))
	}
	return reply, nil
}
