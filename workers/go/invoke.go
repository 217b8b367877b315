package busmw

import (
	"context"
	"fmt"
	"log"
	"runtime/debug"
	"time"
)

// invoke calls one handler. Its result is encoded at once and alone, so that one which cannot be sent fails only it.
func (r *runner) invoke(ctx context.Context, j *job, name string) (encoded []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			log.Printf("busmw: %s/%s panicked:\n%s", r.plugin.name, name, debug.Stack())
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	handler := r.plugin.handlers[handlerKey{j.message.Hook, name}]
	if handler == nil {
		return nil, fmt.Errorf("this replica has no handler %s of %s", name, j.message.Hook)
	}
	call := &Call{Hook: j.message.Hook, EventID: j.EventID, Now: time.UnixMilli(j.Now), host: j.Ctx, link: r.link}
	j.decoding.Do(func() { j.event, j.eventErr = decodeMap(j.Event) })
	if j.eventErr != nil {
		return nil, fmt.Errorf("the event is %w", j.eventErr)
	}
	call.Event = clone(j.event).(map[string]any)
	for _, rewriter := range j.Rewrote {
		call.Rewrote = call.Rewrote || rewriter == name
	}
	if j.Resolution != "" {
		if handler.onResolution != nil {
			err = handler.onResolution(ctx, call, j.Resolution)
		}
		return nil, err
	}
	result, err := handler.handle(ctx, call)
	if err != nil || len(result) == 0 {
		return nil, err
	}
	if handler.onResolution != nil {
		result = listening(result)
	}
	encoded, err = encode(result)
	if limit := r.link.maxResultBytes(); err == nil && len(encoded) > limit {
		err = fmt.Errorf("the result is %d bytes, past the limit of %d", len(encoded), limit)
	}
	return encoded, err
}

// listening asks to be told how the result's request for approval ends, if it has one.
func listening(result Result) Result {
	plain, _ := asJSON(result["requireApproval"])
	if request, ok := plain.(map[string]any); ok {
		return with(result, "requireApproval", with(request, "onResolution", true))
	}
	return result
}
