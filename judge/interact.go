package judge

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"

	"github.com/brig-sandbox/brig"
)

// lastWord is how long an interactor has to end by itself after a solution has crashed. One that answers
// a bad query with -1 and leaves would otherwise race with the solution that dies of reading it.
const lastWord = 500 * time.Millisecond

// interact joins a solution to the interactor. Each sees the end of its input only once the other is known
// to have ended, so the one that ends first cannot have been brought down by the other's end.
func (j *judgement) interact(ctx context.Context, p *pass) (*brig.Result, finding, error) {
	toSolution, toInteractor := newQueue(), newQueue()
	solution, interactor := p.solution, j.interactor.interacting(p)
	solution.Live = brig.Live{Stdin: toSolution, Stdout: toInteractor}
	interactor.Live = brig.Live{Stdin: toInteractor, Stdout: toSolution}
	interactor.Limits.Wall = min(interactor.Limits.CPU+solution.Limits.Wall+2*time.Second, j.ceilings().Wall)

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var theirs *brig.Result
	var theirErr error
	ended := make(chan struct{})
	go func() {
		theirs, theirErr = j.run(ctx, interactor)
		close(ended)
		toSolution.close()
	}()
	res, err := p.run(ctx, solution)
	if err != nil {
		cancel()
	} else if res.Status == brig.Failed || res.Status == brig.Signaled {
		select {
		case <-ended:
		case <-time.After(lastWord):
		}
	}
	interactorFirst := false
	select {
	case <-ended:
		interactorFirst = true
	default:
	}
	toInteractor.close()
	if <-ended; err != nil {
		return nil, finding{}, err
	}

	v := *j.interactor
	v.req = interactor
	found, err := v.finding(theirs, theirErr)
	switch {
	case res.Status == brig.OK, theirErr != nil, interactorFirst && found.verdict != Accepted:
		return res, found, err
	case res.Status != brig.WallLimit:
		return res, failure(res, solution.Limits), nil
	case err != nil && len(theirs.LimitsHit) > 0:
		return res, found, err // the solution waited for an interactor that was stuck
	case theirs.Usage.CPU > solution.Limits.Wall/2:
		return res, finding{}, judgeErrorf("%s used %v of the %v that the solution had by the clock: raise the wall limit",
			v.title, theirs.Usage.CPU.Round(time.Millisecond), solution.Limits.Wall)
	}
	if found = failure(res, solution.Limits); !interactorFirst {
		found.message += ": does it flush its output before it reads?"
	}
	return res, found, nil
}

// A queue is a pipe whose writer never waits. With a bounded one, two programs that both write and do not
// read would hold up each other's runs for ever. The writer's output limit bounds it.
type queue struct {
	mu     sync.Mutex
	filled sync.Cond
	buffer bytes.Buffer
	closed bool
}

func newQueue() *queue {
	q := &queue{}
	q.filled.L = &q.mu
	return q
}

func (q *queue) Write(p []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.filled.Broadcast()
	return q.buffer.Write(p)
}

func (q *queue) Read(p []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.buffer.Len() == 0 {
		if q.closed {
			return 0, io.EOF
		}
		q.filled.Wait()
	}
	return q.buffer.Read(p)
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.filled.Broadcast()
}
