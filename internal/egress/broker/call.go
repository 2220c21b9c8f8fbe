package broker

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"
)

var errSlow = errors.New("the API is too slow")

// handle takes a request through the rules, in order. Nothing is sent until all have passed.
func (x *exchange) handle() {
	r, target, why := x.admit()
	if why != nil {
		x.turnAway(r, why)
		return
	}
	l := x.lease
	entry := x.box.enter(l.holder, x.call(r, 0, cancelled))
	if entry == nil {
		x.answer(refuseClosed())
		return
	}
	defer x.box.finish(entry)
	spare := context.AfterFunc(l.ctx, x.hangUp)
	defer spare()
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	case <-l.ctx.Done():
		x.req.Close = true
		return
	}

	rel := &relay{exchange: x, entry: entry}
	body, why := x.readBody()
	if why == nil {
		why = rel.forward(target, body)
	}
	if why == nil {
		return
	}
	if why.Reason == leak {
		spare()
		x.door.leaked.Store(true)
		l.cancel()
	}
	switch {
	case why.Reason == cancelled:
		x.req.Close = true
	case rel.streaming:
		// Ending without the last chunk is how HTTP says that a reply is incomplete.
		x.box.correct(entry, rel.status, why.Reason)
		x.req.Close = true
	default:
		x.box.correct(entry, why.Status, why.Reason)
		x.answer(why)
	}
}

func refuseClosed() *refusal {
	return refuse("closed", "a grant works only while a run is going on")
}

// admit applies the rules that need only the request's head, and takes one call from the budget.
func (x *exchange) admit() (*route, *url.URL, *refusal) {
	l, req := x.lease, x.req
	switch {
	case x.door.leaked.Load():
		return nil, nil, refuse("ended", "this grant has ended, because a reply held its credential")
	case l == nil || l.ctx.Err() != nil:
		return nil, nil, refuseClosed()
	}
	r, target, why := l.resolve(req.Method, req.RequestURI, x.box.owner)
	switch {
	case why != nil:
	case req.ContentLength != 0 && (req.Method == http.MethodGet || req.Method == http.MethodHead):
		why = refuse("body", "a %s has no body: some servers would read it as more query keys", req.Method)
	case req.ContentLength > l.budget.RequestBytes:
		why = x.refuseLarge()
	case l.calls.Add(1) > int64(l.budget.Calls):
		why = refuse("max_calls", "this run has made all of its %d calls", l.budget.Calls)
	default:
		why = l.spend(0)
	}
	return r, target, why
}

func (x *exchange) refuseLarge() *refusal {
	return refuse("max_request", "a request's body may have %d bytes", x.door.budget.RequestBytes)
}

// readBody takes the whole body first, so that the API never waits for the code or sees half a request.
func (x *exchange) readBody() ([]byte, *refusal) {
	if x.req.ContentLength == 0 {
		return nil, nil
	}
	if x.awaitsContinue() {
		x.continued = x.send(func(w *bufio.Writer) { _, _ = w.WriteString("HTTP/1.1 100 Continue\r\n\r\n") })
	}
	x.timer.Reset(x.door.budget.Timeout)
	body, err := io.ReadAll(io.LimitReader(x.req.Body, min(x.door.budget.RequestBytes, 1<<62)+1))
	x.timer.Stop()
	switch {
	case x.lease.ctx.Err() != nil:
		return nil, fail(cancelled, "")
	case err != nil:
		x.req.Close, x.req.Body = true, http.NoBody
		return nil, refuse("malformed", "the request's body was cut short, or too slow").withStatus(http.StatusBadRequest)
	case int64(len(body)) > x.door.budget.RequestBytes:
		return nil, x.refuseLarge()
	case len(x.req.Header["Content-Type"]) > 1:
		return nil, refuse("body", "a request has one Content-Type")
	}
	// The API reads the body by the grant's Content-Type, if it sets one.
	if err := checkBody(cmp.Or(x.lease.headers.fixed.Get("Content-Type"), x.req.Header.Get("Content-Type")), body); err != nil {
		return nil, refuse("body", "%v", err)
	}
	return body, nil
}

// forward sends the request, and passes its reply on.
func (r *relay) forward(target *url.URL, body []byte) *refusal {
	l := r.lease
	header := l.headers.outwardHeaders(r.req.Header)
	if why := l.spend(len(body) + len(r.req.RequestURI)); why != nil {
		return why
	}
	authorization, scanner, err := l.authorization()
	if err != nil {
		return fail("credential", "%v", err)
	}
	if authorization != "" {
		header[l.headers.credential] = []string{authorization}
	}
	r.scanner = scanner

	ctx, cancel := context.WithCancelCause(l.ctx)
	defer cancel(nil)
	r.ctx, r.watch = ctx, time.AfterFunc(l.budget.Timeout, func() { cancel(errSlow) })
	defer r.watch.Stop()
	out := &http.Request{Method: r.req.Method, URL: target, Header: header, ContentLength: int64(len(body))}
	// Many servers send a body for HEAD too. On a kept connection net/http would log it, unchecked.
	out.Close = out.Method == http.MethodHead
	if len(body) > 0 {
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
		out.Body, _ = out.GetBody()
	}
	reply, err := l.transport.RoundTrip(out.WithContext(ctx))
	if err != nil {
		return r.broken(err)
	}
	defer reply.Body.Close()
	return r.pass(reply, target)
}

// broken explains an error from the API's side.
func (r *relay) broken(err error) *refusal {
	switch {
	case r.lease.ctx.Err() != nil:
		return fail(cancelled, "")
	case errors.Is(context.Cause(r.ctx), errSlow):
		return fail("timeout", "the API did not answer within %s", r.door.budget.Timeout).withStatus(http.StatusGatewayTimeout)
	}
	return fail("unreachable", "the API failed: %s", trouble(err))
}
