package agenta2a_test

import (
	"log"
	"net/http"

	"github.com/a2aproject/a2a-go/v2/a2asrv"

	"github.com/connect-agent/connect-agent/contrib/agenta2a"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func ExampleNewHandler() {
	var rt *agent.Runtime          // From agent.New.
	var bearer agent.Authenticator // The application's own.
	mux := http.NewServeMux()

	handler, err := agenta2a.NewHandler(rt, agenta2a.Config{Authenticate: bearer, URL: "https://api.example.com/a2a"})
	if err != nil {
		log.Fatal(err)
	}
	mux.Handle("/a2a", handler)
	mux.Handle(a2asrv.WellKnownAgentCardPath, handler)
}
