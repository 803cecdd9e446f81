package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/runtime/agent"
)

func actorID(n int) string { return "agent-" + strconv.Itoa(n) }

// fillAudit writes a month of reads in runs of 20. One busy actor makes half of
// them, and 99 others the rest.
func fillAudit(ctx context.Context, store agent.Store) error {
	const month, batchSize = 30 * 24 * time.Hour, 10_000
	capabilities := []string{"bank.get_account", "bank.list_accounts", "bank.inspect"}
	start, batch := time.Now().Add(-month), make([]agent.AuditRecord, 0, batchSize)
	for i := range *records {
		run := i / 20
		batch = append(batch, agent.AuditRecord{
			ID: fmt.Sprintf("%036d", i), Time: start.Add(month / time.Duration(*records) * time.Duration(i)), Event: agent.EventRead,
			Tenant: fixture.Manager.Tenant, ActorID: actorID(run % 2 * (1 + run%99)), ActorKind: agent.ActorUser, Surface: agent.SurfaceMCP,
			Capability: capabilities[i%len(capabilities)], CorrelationID: fmt.Sprintf("run-%08d", run), Duration: time.Millisecond,
		})
		if len(batch) == batchSize || i == *records-1 {
			if err := store.WriteAudit(ctx, batch); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	return nil
}

// fillJournal makes the calls that wait, through the runtime, and returns the page of the first.
func fillJournal(ctx context.Context, rt *agent.Runtime) (first string, err error) {
	var group errgroup.Group
	group.SetLimit(64)
	actors := *approvals/10 + 1
	for i := range *approvals {
		group.Go(func() error {
			actor := agent.Actor{ID: actorID(i % actors), Tenant: fixture.Manager.Tenant}
			arguments := fmt.Appendf(nil, `{"to":"account-%d","amount_cents":60000}`, i)
			result := rt.As(actor).Invoke(ctx, agent.SurfaceMCP, agent.Call{Capability: "bank.transfer", Arguments: arguments})
			if result.Approval == nil {
				return fmt.Errorf("call %d does not wait: %s", i, result.JSON())
			}
			if i == 0 {
				first = result.Approval.URL
			}
			return nil
		})
	}
	err = group.Wait()
	return first, err
}
