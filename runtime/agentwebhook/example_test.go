package agentwebhook_test

import (
	"log"
	"os"

	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentwebhook"
)

var config agent.Config

func Example() {
	hook, err := agentwebhook.New(agentwebhook.Config{
		URL:    "https://hooks.example.com/approvals",
		Secret: os.Getenv("WEBHOOK_SECRET"), // openssl rand -base64 32
	})
	if err != nil {
		log.Fatal(err)
	}
	config.Notify = hook.Notify
	config.ConsoleURL = "https://shop.example.com/approvals"
}
