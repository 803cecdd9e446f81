// This example has Gemini make a refund that needs approval. The model is
// scripted unless GEMINI_API_KEY is set.
package main

import (
	"context"
	"time"

	"google.golang.org/genai"

	"github.com/connect-agent/connect-agent/contrib/agentgemini"
	"github.com/connect-agent/connect-agent/contrib/examples/internal/demo"
)

func main() { demo.Main("GEMINI_API_KEY", loop) }

func loop(ctx context.Context, d *demo.Demo) (string, error) {
	client, err := genai.NewClient(ctx, &genai.ClientConfig{
		Backend: genai.BackendGeminiAPI, APIKey: d.Key, HTTPOptions: genai.HTTPOptions{BaseURL: d.BaseURL},
	})
	if err != nil {
		return "", err
	}

	config := agentgemini.Config{Caller: d.Caller, RunID: d.RunID}
	tools, err := agentgemini.Tools(ctx, config)
	if err != nil {
		return "", err
	}
	history := genai.Text(demo.Prompt)
	for number := range demo.MaxTurns {
		reply, err := client.Models.GenerateContent(ctx, "gemini-3.8-flash", history, &genai.GenerateContentConfig{Tools: tools})
		if err != nil {
			return "", err
		}
		turn, err := agentgemini.Run(ctx, config, number, reply)
		if err != nil || len(turn.Calls) == 0 {
			return reply.Text(), err
		}
		if turn.Paused() {
			d.Approve(ctx, turn.Calls)
			if turn.Resume(ctx, time.Minute); turn.Paused() {
				return "", demo.ErrPaused
			}
		}
		history = append(append(history, reply.Candidates[0].Content), turn.Messages...)
	}
	return "", demo.ErrTooLong
}
