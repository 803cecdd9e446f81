// Package agenteino makes Eino's chat model agent the loop of an agent host.
package agenteino

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/compose"

	"github.com/connect-agent/connect-agent/runtime/agenthost"
)

// Config describes the agent. Its tools are the host's: the backend's
// capabilities and the page's, listed anew before each step.
type Config struct {
	// Model is required. It must take its tools from [model.WithTools].
	Model model.BaseChatModel
	// Instruction is the system message.
	Instruction string
	// Handlers are Eino middleware, such as its summarization. They may wrap
	// calls, and take tools out of the state's ToolInfos, which then cannot be
	// called. A call whose arguments they change is refused.
	Handlers []adk.ChatModelAgentMiddleware
}

// Loop returns the [agenthost.Config.Loop] of an agent. A suspended call is an
// Eino interrupt, whose checkpoint is kept with the thread. Loop is cheap, so an
// application can call it for each run to give each user their own instruction.
func Loop(config Config) (agenthost.Loop, error) {
	if config.Model == nil {
		return nil, errors.New("agenteino: Config.Model is required")
	}
	return config.run, nil
}

func (c Config) run(ctx context.Context, run *agenthost.Run) error {
	tools := tools{run: run, handlers: c.Handlers, withheld: map[string]bool{}}
	agent, err := adk.NewChatModelAgent(ctx, &adk.ChatModelAgentConfig{
		Name:        "agenthost",
		Instruction: c.Instruction,
		Model:       c.Model,
		Handlers:    slices.Concat([]adk.ChatModelAgentMiddleware{&lister{tools: tools}}, c.Handlers, []adk.ChatModelAgentMiddleware{&recorder{tools: tools}}),
		// Eino fixes its tools when it starts, and a page's change from step to step.
		ToolsConfig: adk.ToolsConfig{ToolsNodeConfig: compose.ToolsNodeConfig{
			Tools: []tool.BaseTool{tools}, UnknownToolsHandler: tools.call, ExecuteSequentially: true,
		}},
		MaxIterations: math.MaxInt32, // The host counts the steps, across continuations.
	})
	if err != nil {
		return err
	}
	runner := adk.NewRunner(ctx, adk.RunnerConfig{Agent: agent, EnableStreaming: true, CheckPointStore: checkpoints{run}})
	events, err := start(ctx, runner, run)
	if err != nil {
		return err
	}
	for event, more := events.Next(); more; event, more = events.Next() {
		if event.Output != nil && event.Output.MessageOutput != nil && event.Output.MessageOutput.IsStreaming {
			event.Output.MessageOutput.MessageStream.Close()
		}
		err = errors.Join(err, event.Err)
	}
	return err
}

const checkpointID = "run"

// start resumes from the checkpoint. The thread has all that the model needs, so
// a checkpoint that another release of Eino cannot read does not strand the run.
func start(ctx context.Context, runner *adk.Runner, run *agenthost.Run) (*adk.AsyncIterator[*adk.AgentEvent], error) {
	if run.Checkpoint() != nil {
		events, err := runner.Resume(ctx, checkpointID)
		if err == nil {
			return events, nil
		}
		slog.WarnContext(ctx, "agenteino: a checkpoint cannot be read, so the run goes on from its thread", "cause", err)
	}
	history, err := toEino(run.History())
	if err != nil {
		return nil, err
	}
	return runner.Run(ctx, history, adk.WithCheckPointID(checkpointID)), nil
}

type checkpoints struct{ run *agenthost.Run }

func (c checkpoints) Get(context.Context, string) ([]byte, bool, error) {
	data := c.run.Checkpoint()
	return data, data != nil, nil
}

func (c checkpoints) Set(_ context.Context, _ string, data []byte) error {
	c.run.SetCheckpoint(data)
	return nil
}
