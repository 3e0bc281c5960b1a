package setup

import (
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func validate(args ...string) error {
	settings := Defaults()
	fs := pflag.NewFlagSet("", pflag.ContinueOnError)
	settings.AddFlags(fs)
	fs.StringVar(&settings.ClusterCIDR, "cluster-cidr", "10.64.0.0/10", "")
	fs.DurationVar(&settings.ReconcilePeriod, "route-reconciliation-period", settings.ReconcilePeriod, "")
	if err := fs.Parse(args); err != nil {
		return err
	}
	return settings.Validate()
}

func TestBadValueNamesItsFlag(t *testing.T) {
	rates, durations := []string{"0", "-1", "NaN", "+Inf"}, []string{"0", "-1s", "2562047h"}
	for flag, values := range map[string][]string{
		"route-read-qps": rates, "route-write-qps": rates, "route-poll-qps": rates,
		"route-read-burst": {"1"}, "route-write-burst": {"0"}, "route-poll-burst": {"1", "-1"},
		"route-max-in-flight":  {"0", "-1"},
		"route-quota-share":    {"0", "1.1", "NaN"},
		"route-brake-fraction": {"0", "-0.5", "1.1", "NaN"},

		"route-project-share": {"-0.1", "1.1", "NaN"}, "route-project-write-limit": {"-1"},
		"route-quota-endpoint": {"off", "127.0.0.1:80", "ftp://127.0.0.1", "http://", "http://me:secret@127.0.0.1", "http://127.0.0.1/?key=1"},

		"route-reconciliation-period": durations, "route-retry-initial-delay": {"0", "2m"}, "route-retry-max-delay": {"0", "1ms", "2562047h"},
		"route-request-timeout": durations, "route-operation-timeout": durations,
		"route-connection-idle-timeout": durations, "route-connection-ping-timeout": durations,

		"route-node-selector": {"a in ("},
		"route-ip-families":   {"IPv5", "IPv4,"},
		"cluster-cidr":        {"", "10.64.0.0", "10.64.0.0/33", "10.64.0.0/10,", "10.64.0.0/10,10.0.0.0/16"},
	} {
		for _, value := range values {
			if err := validate("--" + flag + "=" + value); err == nil || !strings.Contains(err.Error(), "--"+flag) {
				t.Errorf("--%s=%s: got error %v, want one that names the flag", flag, value, err)
			}
		}
	}
}

func TestGoodValues(t *testing.T) {
	for _, arg := range []string{
		"--route-write-qps=0.01", "--route-write-burst=1", "--route-quota-share=1", "--route-brake-fraction=1",
		"--route-project-share=0", "--route-quota-endpoint=none", "--route-quota-endpoint=http://127.0.0.1:8080", "--route-request-timeout=87600h",
		"--route-ip-families=ipv4, IPv6", "--route-node-selector=pool in (a,b)", "--cluster-cidr=fd00::/48, 10.64.0.1/10",
	} {
		if err := validate(arg); err != nil {
			t.Errorf("%s: %v", arg, err)
		}
	}
}

func TestDefaultsKeepToHalfTheDefaultQuota(t *testing.T) {
	limits := Defaults().Limits
	reads, writes := limits.Read.Tokens(time.Minute)+limits.Poll.Tokens(time.Minute), limits.Write.Tokens(time.Minute)
	if reads != 750 || writes != 750 {
		t.Errorf("a minute allows %v read tokens and %v writes, want 750 of each", reads, writes)
	}
}
