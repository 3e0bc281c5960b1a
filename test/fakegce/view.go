package fakegce

import (
	"strings"
	"time"
)

// Links name this host whichever one was called.
const linkPrefix = "https://www.googleapis.com/compute/v1/projects/"

// Compute writes times with the Pacific offset, never as Z.
var pacific = time.FixedZone("PST", -8*60*60)

// view is how one call wants resources written.
type view struct {
	// Links to project call it label.
	project, label string
	// mask was parsed from selector.
	selector string
	mask     mask
}

func (v view) link(project, path string) string {
	if project == v.project {
		project = v.label
	}
	return linkPrefix + project + path
}

func (v view) networkLink(project, name string) string {
	return v.link(project, "/global/networks/"+name)
}

func (v view) encode(resource any) []byte { return v.mask.apply(nil, marshal(resource)) }

// rendering is a resource's JSON as last listed. Most of a list is the same as
// the one before, so this makes a page little more than a copy.
type rendering struct {
	label, selector string
	// version stands for whatever can change in the resource.
	version int
	data    []byte
}

func (r *rendering) get(v view, version int, resource func() any) []byte {
	if r.data == nil || r.version != version || r.label != v.label || r.selector != v.selector {
		*r = rendering{label: v.label, selector: v.selector, version: version, data: v.encode(resource())}
	}
	return r.data
}

// splitLink takes a full or partial URL apart. The project is empty if the link has none.
func splitLink(link string) (project string, path []string) {
	if strings.Contains(link, "://") {
		_, link, _ = strings.Cut(link, "/compute/")
		_, link, _ = strings.Cut(link, "/") // the API version
	}
	path = strings.Split(strings.TrimPrefix(link, "/"), "/")
	if len(path) > 2 && path[0] == "projects" {
		return path[1], path[2:]
	}
	return "", path
}

func regionOf(zone string) string {
	if i := strings.LastIndexByte(zone, '-'); i >= 0 {
		return zone[:i]
	}
	return zone
}

// identityJSON is the fields that most resources have.
type identityJSON struct {
	Kind              string `json:"kind"`
	ID                uint64 `json:"id,string"`
	CreationTimestamp string `json:"creationTimestamp"`
	Name              string `json:"name"`
	SelfLink          string `json:"selfLink"`
}

func (e *entry) identity(kind, name, link string) identityJSON {
	return identityJSON{Kind: "compute#" + kind, ID: e.id, CreationTimestamp: e.stamp(e.created), Name: name, SelfLink: link}
}
