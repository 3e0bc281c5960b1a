package fakegce

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// ServiceUsage says how the Service Usage API answers. By default it reports
// Config.Quotas as they are at that moment, with -1 for no limit.
type ServiceUsage struct {
	// Disabled refuses every call, since the project has not enabled the API.
	Disabled bool
	// Denied refuses every call for want of serviceusage.quotas.get.
	Denied bool
	// Reported, unless it is zero, is reported in place of what is enforced.
	Reported Quotas
	// DefaultRoutes, if set, is the route limit in the bucket without dimensions.
	// The real one is then only in each network's own bucket, with view=FULL.
	DefaultRoutes int
}

const (
	metricPrefix        = "compute.googleapis.com/"
	networkRoutesMetric = "static_routes_per_vpc_network"
	groupRoutesMetric   = "static_routes_per_peering_group"

	metricsPath = "/services/compute.googleapis.com/consumerQuotaMetrics"

	// Compute has hundreds of metrics, so those that matter are not all on the first page.
	otherMetrics       = 240
	metricsPerPage     = 50
	mostMetricsPerPage = 200
)

var (
	metricSchema     = mustMask("name,metric,displayName,unit,consumerQuotaLimits/*,descendantConsumerQuotaLimits/*")
	metricListSchema = mask{"metrics": metricSchema, "nextPageToken": nil}
)

type metricJSON struct {
	Name   string      `json:"name"`
	Metric string      `json:"metric"`
	Limits []limitJSON `json:"consumerQuotaLimits"`
	Unit   string      `json:"unit"`
}

type limitJSON struct {
	Metric  string       `json:"metric"`
	Unit    string       `json:"unit"`
	Buckets []bucketJSON `json:"quotaBuckets"`
}

type bucketJSON struct {
	EffectiveLimit int               `json:"effectiveLimit,string"`
	Dimensions     map[string]string `json:"dimensions,omitempty"`
}

func (s *Server) serveUsage(r *http.Request, _ []byte, caller string) (reply, error) {
	project, metric, known := strings.Cut(strings.TrimPrefix(r.URL.Path, usagePath+"projects/"), metricsPath)
	request := Request{Caller: caller, Method: QuotaMetricsList, Project: project}
	if metric != "" {
		request.Method = QuotaMetricsGet
	}
	return s.serveSimple(r, usageService, request, func() reply {
		if !known || r.Method != http.MethodGet {
			return notFoundPage()
		}
		body, err := s.readMetrics(r, project, metric)
		if err != nil {
			return s.errorReply(err)
		}
		return jsonReply(http.StatusOK, body)
	})
}

// readMetrics lists the metrics, or gets the one whose path is given.
func (s *Server) readMetrics(r *http.Request, project, path string) ([]byte, *Error) {
	p, query := s.projects[project], r.URL.Query()
	switch _, err := s.authorize(r.Header, ScopeCloudPlatform, ScopeCloudPlatformReadOnly); {
	case err != nil:
		return nil, err
	case s.cfg.OutsidePerimeter:
		return nil, OutsidePerimeter()
	case s.cfg.ServiceUsage.Disabled:
		return nil, serviceDisabled("Service Usage", "serviceusage.googleapis.com")
	case s.cfg.ServiceUsage.Denied || p == nil:
		return nil, PermissionDenied("serviceusage.quotas.get", "projects/"+project)
	}
	metrics := s.metrics(p, query.Get("view") == "FULL")
	if path == "" {
		return metricsPage(metrics, query)
	}
	// The Go client escapes the name once more.
	name, _ := url.PathUnescape(path[1:]) // A malformed name is one that is not found.
	i := slices.IndexFunc(metrics, func(m metricJSON) bool { return m.Metric == name })
	if i < 0 {
		return nil, NotFound("projects/" + project + metricsPath + path)
	}
	return selectFields(metrics[i], query, metricSchema)
}

func metricsPage(metrics []metricJSON, query url.Values) ([]byte, *Error) {
	size, badSize := strconv.Atoi(cmp.Or(query.Get("pageSize"), "0"))
	start, badToken := strconv.Atoi(cmp.Or(query.Get("pageToken"), "0"))
	if badSize != nil || badToken != nil || size < 0 || start < 0 || start > len(metrics) {
		return nil, invalidParameter("Request contains an invalid argument.")
	}
	end := min(start+min(cmp.Or(size, metricsPerPage), mostMetricsPerPage), len(metrics))
	page := map[string]any{"metrics": metrics[start:end]}
	if end < len(metrics) {
		page["nextPageToken"] = strconv.Itoa(end)
	}
	return selectFields(page, query, metricListSchema)
}

func selectFields(resource any, query url.Values, schema mask) ([]byte, *Error) {
	m, err := parseMask(query.Get("fields"), schema)
	if err != nil {
		return nil, invalidParameter("Invalid field selection " + err.Error())
	}
	return view{mask: m}.encode(resource), nil
}

// metrics returns a project's metrics by name.
func (s *Server) metrics(p *project, full bool) []metricJSON {
	q := cmp.Or(s.cfg.ServiceUsage.Reported, s.cfg.Quotas)
	bucket := func(limit int) bucketJSON { return bucketJSON{EffectiveLimit: cmp.Or(limit, -1)} }
	limit := func(unit string, value int) []limitJSON {
		return []limitJSON{{Unit: unit, Buckets: []bucketJSON{bucket(value)}}}
	}
	// A metric can have several limits, which only their units tell apart.
	rate := func(value int) []limitJSON {
		return append(limit("1/min/{project}/{user}", 0), limit("1/min/{project}", value)...)
	}
	routes := limit("1/{project}/{network_id}", cmp.Or(s.cfg.ServiceUsage.DefaultRoutes, q.Routes))
	if s.cfg.ServiceUsage.DefaultRoutes > 0 && full {
		for _, name := range slices.Sorted(maps.Keys(p.networks)) {
			own := bucket(q.Routes)
			own.Dimensions = map[string]string{"network_id": strconv.FormatUint(p.networks[name].id, 10)}
			routes[0].Buckets = append(routes[0].Buckets, own)
		}
	}
	limits := map[string][]limitJSON{
		string(GlobalReads): rate(q.Reads), string(GlobalWrites): rate(q.Writes), string(SharedQuota): rate(q.Shared),
		string(RegionalReads): limit("1/min/{project}/{region}", q.RegionalReads),
		networkRoutesMetric:   routes,
		groupRoutesMetric:     limit("1/{project}/{network_id}", q.PeeringGroupRoutes),
		// These are still reported, and no longer what is enforced.
		"default": rate(1500), "read_requests": rate(1500), "routes": limit("1/{project}", 250),
	}
	for i := range otherMetrics {
		limits[fmt.Sprintf("%c_other_%d", 'a'+i%26, i)] = limit("1/{project}", 24)
	}

	metrics := make([]metricJSON, 0, len(limits))
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		m := metricJSON{Metric: metricPrefix + name, Limits: limits[name], Unit: "1"}
		m.Name = fmt.Sprintf("projects/%d%s/%s", p.number, metricsPath, url.PathEscape(m.Metric))
		for i := range m.Limits {
			m.Limits[i].Metric = m.Metric
		}
		metrics = append(metrics, m)
	}
	return metrics
}
