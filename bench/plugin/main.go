// Command plugin compares the time of protoc-gen-go with that of
// protoc-gen-agent on 1,000 RPCs, each as a whole process.
package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/connect-agent/connect-agent/bench/internal/measure"
	"github.com/connect-agent/connect-agent/internal/testproto"
)

const (
	ours, peer = "protoc-gen-agent", "protoc-gen-go"
	rounds     = 7
)

func main() {
	if err := compare(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func compare(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "plugins-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", dir, "./cmd/"+ours, "google.golang.org/protobuf/cmd/"+peer)
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	request, err := testproto.Request(ctx, testproto.LargeAPI(1000))
	if err != nil {
		return err
	}
	wire, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	times := map[string][]time.Duration{}
	for range rounds {
		for _, plugin := range []string{ours, peer} {
			took, err := run(ctx, filepath.Join(dir, plugin), wire)
			if err != nil {
				return fmt.Errorf("%s: %w", plugin, err)
			}
			times[plugin] = append(times[plugin], took)
		}
	}
	our, their := measure.Median(times[ours]), measure.Median(times[peer])
	fmt.Printf("1,000 RPCs: %s %s, %s %s\n", ours, our.Round(time.Millisecond), peer, their.Round(time.Millisecond))
	measure.Report(os.Stdout, measure.Ratio{Name: "plugin", Measured: their.Seconds() / our.Seconds(), Target: 1})
	return nil
}

func run(ctx context.Context, plugin string, request []byte) (time.Duration, error) {
	command := exec.CommandContext(ctx, plugin)
	command.Stdin = bytes.NewReader(request)
	start := time.Now()
	output, err := command.Output()
	took := time.Since(start)
	if err != nil {
		return 0, err
	}
	var response pluginpb.CodeGeneratorResponse
	if err := proto.Unmarshal(output, &response); err != nil {
		return 0, err
	}
	if response.Error != nil || len(response.GetFile()) == 0 {
		return 0, fmt.Errorf("it wrote %d files: %s", len(response.GetFile()), response.GetError())
	}
	return took, nil
}
