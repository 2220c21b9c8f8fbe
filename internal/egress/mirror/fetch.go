package mirror

import (
	"cmp"
	"encoding/hex"
	"errors"
	"io"
	"math"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	forever time.Duration = math.MaxInt64
	// maxIndex bounds an index after decompression.
	maxIndex = 1 << 30
)

// cached returns the entry of a key, which the caller closes. If there is none younger than maxAge, fetch makes it,
// and is given the old one if there is any.
func (q *request) cached(key string, maxAge time.Duration, fetch func(old *entry) (*entry, error)) (*entry, error) {
	key = q.pkg.Ecosystem + " " + key
	// An offline machine need not have the clients that say which upstream filled its cache.
	id := ""
	if !q.offline || len(q.upstream.configured) > 0 {
		sources, err := q.upstream.sources(q.ctx)
		if err != nil {
			return nil, err
		}
		id = identify(sources)
	}
	look := func() (e *entry, fresh bool) {
		if e = q.cache.get(key); e == nil || id != "" && e.Upstream != id {
			e.close()
			return nil, false
		}
		age := time.Since(e.Fetched)
		return e, q.offline || age >= 0 && age < maxAge && (len(e.Parts) > 0 || age < q.freshFor)
	}
	e, fresh := look()
	if fresh {
		return present(e)
	}
	e.close()
	if q.offline {
		return nil, refuse("offline", "The package mirror is offline, and its cache lacks %s.", q.subject())
	}

	unlock, err := q.cache.lock(q.ctx, key)
	if err != nil {
		return nil, err
	}
	defer unlock()
	old, fresh := look()
	if fresh {
		return present(old)
	}
	defer old.close()
	if e, err = fetch(old); err != nil {
		return nil, err
	}
	e.Upstream, e.Fetched = id, time.Now()
	if err := q.cache.put(key, e); err != nil {
		return nil, err
	}
	if e, _ = look(); e == nil {
		return nil, errFull
	}
	return present(e)
}

func present(e *entry) (*entry, error) {
	if len(e.Parts) == 0 {
		return nil, errMissing
	}
	return e, nil
}

func (q *request) subject() string {
	return cmp.Or(strings.TrimSpace(q.pkg.Name+" "+q.pkg.Version), "the index")
}

// An index says how to get a document that changes, and what to keep of it.
type index struct {
	key, accept string
	// immutable is set for one that does not change after all.
	immutable bool
	// guess is set where clients try names that need not exist, which some upstreams forbid. That counts as missing.
	guess bool
	// urls lists the places to try, in order.
	urls func([]source) []*url.URL
	// convert writes the parts that are kept. Without it, the one part is the document.
	convert func(res *http.Response, parts []*draft) error
	parts   int
}

// beneath finds a document at the same path of each source.
func beneath(path string) func([]source) []*url.URL {
	return func(sources []source) (urls []*url.URL) {
		for _, s := range sources {
			urls = append(urls, s.url.JoinPath(path))
		}
		return urls
	}
}

// asked returns the address that a reply answers, before any redirect.
func asked(res *http.Response) *url.URL {
	for res.Request.Response != nil {
		res = res.Request.Response
	}
	return res.Request.URL
}

func (q *request) index(x index) (*entry, error) {
	maxAge := q.freshFor
	if x.immutable {
		maxAge = forever
	}
	return q.cached("index "+x.key, maxAge, func(old *entry) (*entry, error) {
		sources, err := q.upstream.sources(q.ctx)
		if err != nil {
			return nil, err
		}
		for from, u := range x.urls(sources) {
			header := http.Header{"Accept": {cmp.Or(x.accept, "*/*")}}
			if old != nil && old.From == from && old.ETag != "" {
				header.Set("If-None-Match", old.ETag)
			}
			res, err := q.upstream.get(q.ctx, u, header)
			if errors.Is(err, errMissing) {
				continue
			} else if x.guess && errors.Is(err, errDenied) {
				break
			} else if err != nil {
				return nil, err
			}
			defer res.Body.Close()
			if res.StatusCode == http.StatusNotModified {
				return &entry{From: from, ETag: old.ETag, Parts: old.Parts}, nil
			}
			res.Body = http.MaxBytesReader(nil, res.Body, maxIndex)
			parts, err := q.cache.write(max(x.parts, 1), func(parts []*draft) error {
				if x.convert != nil {
					return x.convert(res, parts)
				}
				_, err := io.Copy(parts[0], res.Body)
				return err
			})
			return &entry{From: from, ETag: res.Header.Get("ETag"), Parts: parts}, err
		}
		return &entry{}, nil
	})
}

// write adds n blobs to the cache, unless fill fails.
func (c *cache) write(n int, fill func([]*draft) error) (blobs []blob, err error) {
	drafts := make([]*draft, n)
	for i := range drafts {
		if drafts[i], err = c.draft(); err != nil {
			return nil, err
		}
		defer drafts[i].discard()
	}
	if err := fill(drafts); err != nil {
		return nil, err
	}
	for _, d := range drafts {
		b, err := d.commit()
		if err != nil {
			return nil, err
		}
		blobs = append(blobs, b)
	}
	return blobs, nil
}

// file returns a listed file, whole and checked.
func (q *request) file(f listed) (*entry, error) {
	// The package is in the key, so that its index cannot stand in for another's file.
	return q.cached("file "+q.pkg.Name+" "+f.Name+" "+f.Digest, forever, func(*entry) (*entry, error) {
		u, err := url.Parse(f.URL)
		if err != nil {
			return nil, err
		}
		res, err := q.upstream.get(q.ctx, u, http.Header{"Accept-Encoding": {"identity"}})
		if errors.Is(err, errMissing) {
			return nil, refuse("upstream", "The package mirror's upstream lists a file of %s that it does not have.", q.subject())
		} else if err != nil {
			return nil, err
		}
		defer res.Body.Close()
		parts, err := q.cache.write(1, func(parts []*draft) error { return q.download(parts[0], res, f.Digest) })
		return &entry{Parts: parts}, err
	})
}

func (q *request) download(d *draft, res *http.Response, digest string) error {
	if res.ContentLength > 0 {
		if err := d.reserve(res.ContentLength); err != nil {
			return err
		}
	}
	algorithm, want, _ := strings.Cut(digest, ":")
	sum, body := d.sum, io.Reader(res.Body)
	if digest != "" && algorithm != "sha256" {
		if sum = newHash(algorithm); sum == nil {
			return errUnlisted
		}
		body = io.TeeReader(body, sum)
	}
	if _, err := io.Copy(d, body); err != nil {
		return err
	}
	if err := d.Flush(); err != nil {
		return err
	}
	if digest != "" && hex.EncodeToString(sum.Sum(nil)) != want {
		return refuse("digest", "A file of %s differs from the digest that its index lists, so it was refused.", q.subject())
	}
	return nil
}
