package fakegce

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
)

const maxPageSize = 500

// entry is what all listed resources have.
type entry struct {
	// key is the default order of lists. seq is the order of creation, and
	// tells apart a deleted route and its namesake.
	key     string
	seq     uint64
	id      uint64
	created time.Time
	// skew is Config.ClockSkew as it was then: a later change rewrites no record.
	skew   time.Duration
	listed rendering
}

// stamp writes a moment of the resource's life as the cloud's clock showed it.
func (e *entry) stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Add(e.skew).In(pacific).Format("2006-01-02T15:04:05.000-07:00")
}

func (e *entry) base() *entry { return e }

type resource interface{ base() *entry }

// collection keeps resources in both of the orders that a list can have.
type collection[T resource] struct{ byKey, byAge []T }

func (c *collection[T]) keyIndex(at *entry) (int, bool) {
	return slices.BinarySearchFunc(c.byKey, at, func(item T, at *entry) int {
		return cmp.Or(strings.Compare(item.base().key, at.key), cmp.Compare(item.base().seq, at.seq))
	})
}

func (c *collection[T]) ageIndex(at *entry) (int, bool) {
	return slices.BinarySearchFunc(c.byAge, at.seq, func(item T, seq uint64) int { return cmp.Compare(item.base().seq, seq) })
}

// add takes an item that is newer than all the others.
func (c *collection[T]) add(item T) {
	i, _ := c.keyIndex(item.base())
	c.byKey = slices.Insert(c.byKey, i, item)
	c.byAge = append(c.byAge, item)
}

func (c *collection[T]) remove(item T) {
	if i, ok := c.keyIndex(item.base()); ok {
		c.byKey = slices.Delete(c.byKey, i, i+1)
	}
	if i, ok := c.ageIndex(item.base()); ok {
		c.byAge = slices.Delete(c.byAge, i, i+1)
	}
}

func (c *collection[T]) removeFunc(gone func(T) bool) {
	c.byKey = slices.DeleteFunc(c.byKey, gone)
	c.byAge = slices.DeleteFunc(c.byAge, gone)
}

// from yields the items from a position on, or from the start if that is nil.
func (c *collection[T]) from(at *entry, newestFirst bool) iter.Seq[T] {
	if !newestFirst {
		start := 0
		if at != nil {
			start, _ = c.keyIndex(at)
		}
		return slices.Values(c.byKey[start:])
	}
	end := len(c.byAge)
	if at != nil {
		end, _ = c.ageIndex(&entry{seq: at.seq + 1})
	}
	return func(yield func(T) bool) {
		for i := end - 1; i >= 0 && yield(c.byAge[i]); {
			i--
		}
	}
}

// listing describes a list method.
type listing[T resource] struct {
	kind    string
	items   *collection[T]
	fields  filterFields[T]
	visible func(T) bool
	encode  func(T, view) []byte
}

// pageQuery is the parameters that all lists take, but for the filter.
type pageQuery struct {
	size        int
	newestFirst bool
	start       *entry
}

func parsePageQuery(c *call, largest int) (pageQuery, *Error) {
	q := pageQuery{size: largest}
	if text := c.query.Get("maxResults"); text != "" {
		n, err := strconv.Atoi(text)
		if err != nil || n < 0 || n > maxPageSize {
			return q, InvalidField("maxResults", text, "Must be between 0 and 500.")
		}
		q.size = min(cmp.Or(n, largest), largest)
	}
	switch order := c.query.Get("orderBy"); {
	case order == "":
	case c.query.Get("filter") != "":
		return q, InvalidField("orderBy", order, "Specifying both a list filter and sort order is not currently supported.")
	case order == "creationTimestamp desc":
		q.newestFirst = true
	case order != "name":
		return q, InvalidField("orderBy", order, "Sorting is only supported by name or by creationTimestamp desc.")
	}
	if token := c.query.Get("pageToken"); token != "" {
		if q.start = parsePageToken(token); q.start == nil {
			return q, InvalidField("pageToken", token, "Supplied pageToken is invalid.")
		}
	}
	return q, nil
}

// A page token is the position of the next item, so pages are no snapshot, but
// they neither repeat nor skip an item that stays.
func pageToken(next *entry) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d %s", next.seq, next.key))
}

func parsePageToken(token string) *entry {
	text, err := base64.RawURLEncoding.DecodeString(token)
	number, key, _ := strings.Cut(string(text), " ")
	seq, badNumber := strconv.ParseUint(number, 10, 64)
	if err != nil || badNumber != nil {
		return nil
	}
	return &entry{key: key, seq: seq}
}

// page picks the items that the call asks for.
func (l listing[T]) page(s *Server, c *call) (items []T, nextToken string, _ *Error) {
	q, err := parsePageQuery(c, s.cfg.PageSize)
	if err != nil {
		return nil, "", err
	}
	match, err := l.filter(s, c, q.start == nil)
	if err != nil {
		return nil, "", err
	}
	for item := range l.items.from(q.start, q.newestFirst) {
		if !l.visible(item) || !match(item) {
			continue
		}
		if len(items) == q.size {
			return items, pageToken(item.base()), nil
		}
		items = append(items, item)
	}
	return items, "", nil
}

// filter compiles the call's filter. The first page pays for what it discards.
func (l listing[T]) filter(s *Server, c *call, firstPage bool) (predicate[T], *Error) {
	text := c.query.Get("filter")
	if text == "" {
		return everything[T], nil
	}
	match, err := parseFilter(text, l.fields, c.view)
	if err != nil {
		return nil, InvalidField("filter", text, "Invalid list filter expression: "+err.Error()+".")
	}
	if !firstPage || len(l.items.byAge) <= filterOverheadStep {
		return match, nil
	}
	discarded := 0
	for _, item := range l.items.byAge {
		if l.visible(item) && !match(item) {
			discarded++
		}
	}
	if discarded <= filterOverheadStep {
		return match, nil
	}
	return match, s.take(c.project, time.Now(), discarded/filterOverheadStep, quotaKey{group: filterOverhead})
}

func everything[T any](T) bool { return true }

type listJSON struct {
	Kind          string `json:"kind"`
	ID            string `json:"id"`
	NextPageToken string `json:"nextPageToken,omitempty"`
	SelfLink      string `json:"selfLink"`
}

func (l listing[T]) envelope(c *call, nextToken string) listJSON {
	path := "/" + strings.Replace(c.endpoint.path, "{scope}", c.scope, 1)
	return listJSON{Kind: l.kind, ID: "projects/" + c.view.label + path, NextPageToken: nextToken, SelfLink: c.view.link(c.project.id, path)}
}

func (l listing[T]) reply(s *Server, c *call) ([]byte, *Error) {
	items, nextToken, err := l.page(s, c)
	if err != nil {
		return nil, err
	}
	envelope := c.view.encode(l.envelope(c, nextToken))
	itemView, selected := c.view, false
	if itemView.mask, selected = c.view.mask.field("items"); !selected || len(items) == 0 {
		return envelope, nil
	}

	encoded, size := make([][]byte, len(items)), len(envelope)+len(`,"items":[]`)
	for i, item := range items {
		encoded[i] = l.encode(item, itemView)
		size += len(encoded[i]) + 1
	}
	out := append(make([]byte, 0, size), envelope[:len(envelope)-1]...)
	if len(out) > 1 {
		out = append(out, ',')
	}
	out = append(out, `"items":[`...)
	for _, data := range encoded {
		out = append(append(out, data...), ',')
	}
	return append(out[:len(out)-1], "]}"...), nil
}

func listSchema(item mask) mask {
	m := mustMask("kind,id,nextPageToken,selfLink,warning/*")
	m["items"] = item
	return m
}

func aggregatedSchema(member string, item mask) mask {
	m := listSchema(mask{"*": {member: item, "warning": {"*": nil}}})
	m["unreachables"] = nil
	return m
}

type warningJSON struct {
	Code    string         `json:"code"`
	Message string         `json:"message"`
	Data    []keyValueJSON `json:"data,omitempty"`
}

type keyValueJSON struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

type scopeJSON struct {
	Instances   []instanceJSON `json:"instances,omitempty"`
	Subnetworks []subnetJSON   `json:"subnetworks,omitempty"`
	Warning     *warningJSON   `json:"warning,omitempty"`
}

type aggregatedJSON struct {
	listJSON
	Items        map[string]*scopeJSON `json:"items"`
	Unreachables []string              `json:"unreachables,omitempty"`
}

// scope returns the part of an aggregated list for a zone or region that has results.
func (a *aggregatedJSON) scope(name string) *scopeJSON {
	if a.Items[name] == nil || a.Items[name].Warning != nil {
		a.Items[name] = &scopeJSON{}
	}
	return a.Items[name]
}

func (a *aggregatedJSON) warn(scope, code, message string) {
	a.Items[scope] = &scopeJSON{Warning: &warningJSON{Code: code, Message: message, Data: []keyValueJSON{{"scope", scope}}}}
}

func (a *aggregatedJSON) warnEmpty(scope string) {
	a.warn(scope, "NO_RESULTS_ON_PAGE", fmt.Sprintf("There are no results for scope '%s' on this page.", scope))
}
