package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	agentv1 "github.com/connect-agent/connect-agent/gen/agent/v1"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

// choice is a flag with a fixed set of values, in any letter case.
type choice[T comparable] struct {
	into   *T
	values map[string]T
}

func choiceFlag[T comparable](cmd *cobra.Command, into *T, name, usage string, values map[string]T) {
	c := choice[T]{into, values}
	cmd.Flags().Var(c, name, usage+": "+strings.Join(c.names(), ", "))
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.names(), cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
}

func (c choice[T]) names() []string { return slices.Sorted(maps.Keys(c.values)) }

func (choice[T]) Type() string { return "NAME" }

func (c choice[T]) String() string {
	for name, value := range c.values {
		if value == *c.into {
			return name
		}
	}
	return ""
}

func (c choice[T]) Set(text string) error {
	value, ok := c.values[strings.ToLower(text)]
	if !ok {
		return fmt.Errorf("choose one of %s", strings.Join(c.names(), ", "))
	}
	*c.into = value
	return nil
}

// spelled returns the choices whose names are their values.
func spelled[T ~string](values ...T) map[string]T {
	named := map[string]T{}
	for _, value := range values {
		named[string(value)] = value
	}
	return named
}

func surfaceFlag(cmd *cobra.Command, into *agent.Surface, usage string) {
	surfaces := map[string]agent.Surface{}
	for number := range agentv1.Surface_name {
		if surface := agent.Surface(number); surface != agentv1.Surface_SURFACE_UNSPECIFIED {
			surfaces[enumWord(surface)] = surface
		}
	}
	choiceFlag(cmd, into, "surface", usage, surfaces)
}

// span is a flag for a length of time, which may be in days. It is never zero,
// which the runtime would take for its default and not for "no time".
type span time.Duration

func (*span) Type() string { return "DURATION" }

func (s *span) String() string {
	if *s == 0 {
		return ""
	}
	return time.Duration(*s).String()
}

func (s *span) Set(text string) error {
	length, err := time.ParseDuration(text)
	if number, ok := strings.CutSuffix(text, "d"); ok {
		var days uint64
		days, err = strconv.ParseUint(number, 10, 16) // Any 16-bit number of days fits in a time.Duration.
		length = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || length <= 0 {
		return errors.New("give a length of time above zero, such as 90s, 12h or 30d")
	}
	*s = span(length)
	return nil
}

// moment is a flag for a time, which may be given as the time since then.
type moment struct{ time.Time }

func (*moment) Type() string { return "TIME" }

func (m *moment) String() string {
	if m.IsZero() {
		return ""
	}
	return m.Format(time.RFC3339)
}

func (m *moment) Set(text string) (err error) {
	if ago := new(span); ago.Set(text) == nil {
		m.Time = time.Now().Add(-time.Duration(*ago))
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if m.Time, err = time.Parse(layout, text); err == nil {
			return nil
		}
	}
	return errors.New("give a time such as 2027-01-31T09:00:00Z, a day in UTC such as 2027-01-31, or the time since then, such as 90m or 7d")
}

// refuseEmpty keeps an unset shell variable from passing for a flag that was left
// out. That would drop an overlay or a filter, or turn a repeated call into a new one.
func refuseEmpty(cmd *cobra.Command, _ []string) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if value := flag.Value.String(); flag.Name != "comment" && (value == "" || value == "[]") {
			err = fmt.Errorf("--%s is empty", flag.Name)
		}
	})
	return err
}

// secret reads an environment variable. No flag takes a secret, since other users can list a process's arguments.
func secret(variable string) string { return strings.TrimSpace(os.Getenv(variable)) }

// newGroup returns a command that only holds others. Cobra alone would answer a misspelt one with help and success.
func newGroup(use, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(commands...)
	return group
}

// takes checks the number of arguments, and answers a wrong one with the usage
// line. Cobra would quote the argument, which may be a URL with its password.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		return nil
	}
}
