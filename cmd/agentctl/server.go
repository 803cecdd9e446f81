package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/connect-agent/connect-agent/internal/outbound"
	"github.com/connect-agent/connect-agent/internal/remote"
)

// serverFlags are the flags of every command that talks to a running server.
type serverFlags struct {
	url  string
	json bool
}

func (f *serverFlags) register(cmd *cobra.Command) {
	cmd.PersistentFlags().StringVar(&f.url, "url", "", "the server's base `URL` (default: $AGENTCTL_URL); the token is in $AGENTCTL_TOKEN")
	cmd.PersistentFlags().BoolVar(&f.json, "json", false, "print JSON")
}

func (f *serverFlags) target() (url, token string, err error) {
	url, token = cmp.Or(f.url, os.Getenv("AGENTCTL_URL")), secret("AGENTCTL_TOKEN")
	switch _, err := outbound.ParseURL(url); {
	case url == "":
		return "", "", errors.New("give the server's base URL with --url or in AGENTCTL_URL")
	case err != nil:
		return "", "", fmt.Errorf("--url: %w", err)
	case token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' }):
		return "", "", errors.New("put your token, and nothing else, in the environment variable AGENTCTL_TOKEN")
	}
	return url, token, nil
}

// reviewing returns the body of a command that uses the approval service.
func (f *serverFlags) reviewing(body func(*cobra.Command, *remote.Reviewer, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		url, token, err := f.target()
		if err != nil {
			return err
		}
		reviewer, err := remote.NewReviewer(url, token)
		if err != nil {
			return err
		}
		return body(cmd, reviewer, args)
	}
}

func limitFlag(cmd *cobra.Command, into *uint) {
	cmd.Flags().UintVar(into, "limit", 0, "print only the newest `N` (default: all)")
}
