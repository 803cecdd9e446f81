package outbound

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestClientsShareConnections(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RemoteAddr) }))
	defer server.Close()
	const clients = 20
	connections := map[string]bool{}
	for range clients {
		ctx, _ := Begin(t.Context(), nil)
		request, _ := http.NewRequestWithContext(ctx, http.MethodPost, server.URL, strings.NewReader("{}"))
		response, err := NewClient(nil, false).Do(request)
		if err != nil {
			t.Fatal(err)
		}
		from, _ := io.ReadAll(response.Body)
		response.Body.Close()
		connections[string(from)] = true
	}
	// A connection may return to the pool a moment after its response was read.
	if len(connections) > clients/2 {
		t.Errorf("%d clients in turn used %d connections", clients, len(connections))
	}
}
