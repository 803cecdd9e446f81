// Command write puts the third-party protos under .deps, where buf.yaml looks for them.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/connect-agent/connect-agent/internal/protodeps"
)

func main() {
	files, err := protodeps.Files()
	if err != nil {
		log.Fatal(err)
	}
	for name, text := range files {
		path := filepath.Join(".deps", name)
		if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(path, text, 0o600); err != nil {
			log.Fatal(err)
		}
	}
}
