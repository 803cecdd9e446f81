package main

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
)

//go:embed page/static
var static embed.FS

// servePage serves files, and tells the page where the other two parts are.
func servePage(ctx context.Context) error {
	files, _ := fs.Sub(static, "page/static") // The path is valid.
	mux := http.NewServeMux()
	mux.HandleFunc("GET /config.json", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]string{ // The client may have left.
			"backend": url(*backendAddr), "host": url(*hostAddr), "model": cmp.Or(*modelName, "Scripted model"),
		})
	})
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		// The host answers one origin, and localhost is another.
		if r.Host != *pageAddr {
			http.Redirect(w, r, url(*pageAddr), http.StatusTemporaryRedirect)
			return
		}
		w.Header().Set("Content-Security-Policy",
			fmt.Sprintf("default-src 'self'; img-src data:; connect-src 'self' %s %s; frame-ancestors 'none'", url(*backendAddr), url(*hostAddr)))
		http.FileServerFS(files).ServeHTTP(w, r)
	})
	return serve(ctx, *pageAddr, mux, func(context.Context) error { return nil })
}
