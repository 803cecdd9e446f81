package agentmcp

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/connect-agent/connect-agent/internal/inbound"
)

// origins keeps web pages from calling the server through their visitor's browser.
type origins struct {
	// own is the origin of Config.Resource, if that is set.
	own            string
	allowed, hosts []string
}

func newOrigins(config Config) (*origins, error) {
	o := &origins{}
	var problems []error
	if config.Resource != "" {
		if u, err := parseURL("Config.Resource", config.Resource); err != nil {
			problems = append(problems, err)
		} else {
			o.own = originOf(u)
			o.allowed, o.hosts = []string{o.own}, []string{hostname(u.Host)}
		}
	}
	for _, origin := range config.AllowedOrigins {
		if u, err := parseURL("Config.AllowedOrigins", origin); err != nil {
			problems = append(problems, err)
		} else if strings.Trim(u.Path, "/") != "" || strings.Contains(u.Host, "*") {
			problems = append(problems, fmt.Errorf("Config.AllowedOrigins: %q has a path or a wildcard; give one scheme and host", origin))
		} else {
			o.allowed = append(o.allowed, originOf(u))
		}
	}
	for _, host := range config.AllowedHosts {
		if host == "" || strings.ContainsAny(host, "/* ") {
			problems = append(problems, fmt.Errorf("Config.AllowedHosts: %q is not a host name", host))
		}
		o.hosts = append(o.hosts, hostname(host))
	}
	return o, errors.Join(problems...)
}

// admit reports whether the request may go on, and has otherwise answered it.
func (o *origins) admit(w http.ResponseWriter, r *http.Request) bool {
	host := hostname(r.Host)
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if local != nil && local.IP.IsLoopback() && !isLoopback(host) && !slices.Contains(o.hosts, host) {
		http.Error(w, "This host name is not allowed on a loopback address (Config.AllowedHosts).", http.StatusForbidden)
		return false
	}
	sent := r.Header["Origin"]
	switch {
	// A rebound name makes any page look like our own, so only loopback is believed to be.
	case sent == nil, len(sent) == 1 && sent[0] == inbound.Origin(r) && isLoopback(host):
		return true
	case len(sent) != 1 || !slices.Contains(o.allowed, sent[0]):
		http.Error(w, "This origin is not allowed (Config.AllowedOrigins).", http.StatusForbidden)
		return false
	}
	header := w.Header()
	header.Add("Vary", "Origin")
	header.Set("Access-Control-Allow-Origin", sent[0])
	header.Set("Access-Control-Expose-Headers", "WWW-Authenticate")
	if r.Method != http.MethodOptions {
		return true
	}
	header.Set("Access-Control-Allow-Methods", http.MethodPost)
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.WriteHeader(http.StatusNoContent)
	return false
}

func hostname(host string) string { return strings.ToLower((&url.URL{Host: host}).Hostname()) }

func isLoopback(hostname string) bool {
	if hostname == "localhost" {
		return true
	}
	address, err := netip.ParseAddr(hostname)
	return err == nil && address.IsLoopback()
}

// originOf spells an origin as a browser does.
func originOf(u *url.URL) string {
	usualPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), usualPort)
}

func parseURL(setting, text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User != nil || strings.ContainsAny(text, `?#"\ `) {
		return nil, fmt.Errorf("%s: %q is not an http or https URL without a user, query or fragment", setting, text)
	}
	return u, nil
}
