package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/connect-agent/connect-agent/internal/testenv"
)

var screenshots = flag.String("screenshots", "", "write pictures of each page to this `folder`")

type step = chromedp.Action[chromedp.Void]

// tab is a page of headless Chromium. Its methods fail the test.
type tab struct {
	*testing.T
	ctx context.Context
}

// openTab also fails the test on a script's error or a breach of the content policy.
func openTab(t *testing.T) tab {
	t.Helper()
	// chromedp turns the sandbox off only for root, where Chromium cannot start with it.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU, chromedp.StartTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, stop := context.WithTimeout(t.Context(), 5*time.Minute)
	ctx, closeBrowser := chromedp.NewContext(ctx, chromedp.WithAllocatorOptions(options...))
	messages, read := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(read)
		for message, err := range messages {
			if err == nil && (message.IsException() || message.Source == "security") {
				t.Errorf("the browser says: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		closeBrowser()
		stop()
		<-read
	})
	return tab{t, ctx}
}

func (t tab) must(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t tab) do(steps ...step) {
	t.Helper()
	t.must(chromedp.Do(t.ctx, steps...))
}

// load runs steps that lead to another page, and waits for it.
func (t tab) load(steps ...step) {
	t.Helper()
	_, err := chromedp.RunResponse(t.ctx, steps...)
	t.must(err)
}

func click(selector string) step { return chromedp.Click(chromedp.CSS(selector)) }

func typeInto(selector, text string) step { return chromedp.SendKeys(chromedp.CSS(selector), text) }

// until waits for a JavaScript condition to hold on the current page.
func (t tab) until(condition string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !evaluate[bool](t, "Boolean("+condition+")"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s\n%s", condition, evaluate[string](t, "document.body.innerText"))
		}
	}
}

func (t tab) shows(texts ...string) {
	t.Helper()
	for _, text := range texts {
		t.until(fmt.Sprintf("document.body.textContent.includes(%q)", text))
	}
}

func evaluate[T any](t tab, expression string) T {
	t.Helper()
	value, err := chromedp.Run(t.ctx, chromedp.Evaluate[T](expression))
	t.must(err)
	return value
}

// fits checks that the page needs no sideways scrolling, and takes its pictures if asked to.
func (t tab) fits(name string) {
	t.Helper()
	for _, width := range []int64{360, 1100} {
		t.do(chromedp.EmulateViewport(width, 640))
		if !evaluate[bool](t, "[...document.querySelectorAll('html, nav, .card')].every((e) => e.scrollWidth <= e.clientWidth)") {
			t.Errorf("%s is wider than %d pixels", name, width)
		}
		if *screenshots == "" {
			continue
		}
		for scheme := range strings.FieldsSeq("dark light") {
			_, err := chromedp.Call(t.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
			})
			t.must(err)
			picture, err := chromedp.Run(t.ctx, chromedp.FullScreenshot(100))
			t.must(err)
			t.must(os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, width, scheme)), picture, 0o644))
		}
	}
}
