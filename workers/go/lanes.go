package busmw

import "sync/atomic"

const maxIdleLanes = 512

// lanes give each task a goroutine to itself, and reuse them: growing a new one's stack costs more than a quick handler.
type lanes struct {
	run  func(*task)
	next chan *task // unbuffered, so that only an idle lane takes a task
	idle atomic.Int32
}

func (l *lanes) start(t *task) {
	select {
	case l.next <- t:
	default:
		go l.work(t)
	}
}

func (l *lanes) work(t *task) {
	for t != nil {
		l.run(t)
		t = nil
		if l.idle.Add(1) <= maxIdleLanes {
			t = <-l.next
		}
		l.idle.Add(-1)
	}
}
