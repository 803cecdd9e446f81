// Package agentwebhook tells another system of each new approval, with a request
// signed as https://www.standardwebhooks.com describes.
package agentwebhook

import (
	"bytes"
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/connect-agent/connect-agent/runtime/agent"
)

// Config describes a [Webhook]. URL and Secret are required.
type Config struct {
	URL string
	// Secret is at least 24 random bytes in base64, with or without the prefix "whsec_".
	Secret string
	// Transport is [http.DefaultTransport] if nil.
	Transport http.RoundTripper
}

// Webhook posts events to one URL. It is safe for concurrent use.
type Webhook struct {
	url    string
	key    []byte
	client *http.Client
}

const (
	minKeyBytes = 24
	attempts    = 3
	pause       = 100 * time.Millisecond
	timeout     = 5 * time.Second
)

// New checks the configuration. No error of this package quotes the secret or
// the URL's path, which is often a secret too.
func New(config Config) (*Webhook, error) {
	if target, err := url.Parse(config.URL); err != nil || target.Host == "" || target.Scheme != "https" && target.Scheme != "http" {
		return nil, errors.New("agentwebhook: the URL must start with https:// or http:// and a host")
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(config.Secret, "whsec_"))
	if err != nil || len(key) < minKeyBytes {
		return nil, fmt.Errorf("agentwebhook: the secret must be at least %d bytes in base64; make one with `openssl rand -base64 32`", minKeyBytes)
	}
	return &Webhook{url: config.URL, key: key, client: &http.Client{
		Transport:     config.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Notify is for [agent.Config.Notify]. It posts the event "approval.requested",
// which has no input. It tries up to three times within 5 seconds, each time with
// the approval's id as the webhook-id, and follows no redirect.
func (w *Webhook) Notify(ctx context.Context, call *agent.Invocation) error {
	if call.Approval == nil {
		return errors.New("agentwebhook: the call has no approval")
	}
	body, err := json.Marshal(eventOf(call))
	if err != nil {
		return fmt.Errorf("agentwebhook: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		status, err := w.post(ctx, call.Approval.ID, body)
		if status/100 == 2 {
			return nil
		}
		err = fmt.Errorf("agentwebhook: %w", cmp.Or(err, fmt.Errorf("the receiver answered with status %d", status)))
		if transient := status == 0 || status >= 500; !transient || attempt == attempts {
			return err
		}
		select {
		case <-time.After(time.Duration(attempt) * pause):
		case <-ctx.Done():
			return err
		}
	}
}

func (w *Webhook) post(ctx context.Context, id string, body []byte) (status int, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, w.key)
	fmt.Fprintf(mac, "%s.%s.%s", id, timestamp, body)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Webhook-Id", id)
	request.Header.Set("Webhook-Timestamp", timestamp)
	request.Header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	response, err := w.client.Do(request)
	if err != nil {
		return 0, errors.Unwrap(err) // The *url.Error around it quotes the URL.
	}
	_ = response.Body.Close() // Only the status matters.
	return response.StatusCode, nil
}
