package integration

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"

	"github.com/connect-agent/connect-agent/contrib/agenttemporal"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testenv"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1/bankv1agent"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentconnect"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
	"github.com/connect-agent/connect-agent/runtime/agentsql"
)

var quiet = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

// devServer is started by the first test that needs it.
var devServer struct {
	sync.Once
	*testsuite.DevServer
	err error
}

func TestMain(m *testing.M) {
	if address := os.Getenv("WORKER_TEMPORAL"); address != "" {
		fmt.Fprintln(os.Stderr, workerProcess(address, os.Getenv("WORKER_QUEUE"), os.Getenv("WORKER_BANK")))
		os.Exit(1)
	}
	m.Run()
	if devServer.DevServer != nil {
		_ = devServer.Stop() // It ends by the signal.
	}
}

// order is the input of the workflow.
type order struct {
	Method string
	Cents  int64
	// Again is how the first run starts over after its step: "retry" or "continue".
	Again string
}

func refundWorkflow(ctx workflow.Context, o order) (int64, error) {
	ctx = workflow.WithHeartbeatTimeout(ctx, 2*time.Second)
	step := agenttemporal.Step{Key: "refund", Actor: agenttemporal.Principal{ID: "alice", Tenant: "acme"}}
	method := bankv1agent.BankServiceTransfer
	method.ID = cmp.Or(o.Method, method.ID)
	account, err := agenttemporal.Call(ctx, method, step, &bankv1.TransferRequest{To: "a2", AmountCents: o.Cents, Memo: "refund"})
	switch {
	case o.Again == "retry" && workflow.GetInfo(ctx).Attempt == 1:
		return 0, errors.New("a later step failed")
	case o.Again == "continue":
		return 0, workflow.NewContinueAsNewError(ctx, refundWorkflow, order{Cents: o.Cents, Again: "retry"})
	}
	return account.GetBalanceCents(), err
}

func newWorker(c client.Client, queue string, callers agenttemporal.Callers) worker.Worker {
	w := worker.New(c, queue, worker.Options{StickyScheduleToStartTimeout: time.Second})
	w.RegisterWorkflow(refundWorkflow)
	w.RegisterWorkflow(listWorkflow)
	agenttemporal.Register(w, callers)
	return w
}

// workerProcess reaches the bank at a URL, or runs it on a journal file, where a
// handler says that it has started and then hangs.
func workerProcess(address, queue, bank string) error {
	c, err := client.Dial(client.Options{HostPort: address, Logger: quiet})
	if err != nil {
		return err
	}
	caller, err := agentgateway.NewClient(bank, agentgateway.ClientConfig{Credentials: agentgateway.Bearer(fixture.Alice.ID)})
	if filepath.IsAbs(bank) {
		caller, err = hangingBank(bank)
	}
	if err != nil {
		return err
	}
	if err := newWorker(c, queue, always(caller)).Start(); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, os.Stdin) // It ends with the test.
	return err
}

func hangingBank(journal string) (agent.Caller, error) {
	store, err := agentsql.Open(context.Background(), journal)
	if err != nil {
		return nil, err
	}
	var service fixture.Service
	service.OnCall(func(context.Context, *bankv1.Account) error {
		_, _ = os.CreateTemp(filepath.Dir(journal), "effect") // The test counts these.
		select {}
	})
	rt, err := agent.New(agent.Config{Services: []agent.Service{bankv1agent.BankService}, Backend: agentconnect.Server(service.Server()), Store: store})
	if err != nil {
		return nil, err
	}
	return rt.As(fixture.Alice), nil
}

func always(caller agent.Caller) agenttemporal.Callers {
	return func(context.Context, agenttemporal.Principal) (agent.Caller, error) { return caller, nil }
}

// queue is a task queue of one test.
type queue struct {
	client.Client
	t    *testing.T
	name string
}

func newQueue(t *testing.T) *queue {
	program := testenv.Program(t, "temporal")
	devServer.Do(func() {
		devServer.DevServer, devServer.err = testsuite.StartDevServer(context.Background(), testsuite.DevServerOptions{
			ExistingPath: program, ClientOptions: &client.Options{Logger: quiet}, Stdout: io.Discard, Stderr: io.Discard,
		})
	})
	must(t, devServer.err)
	return &queue{devServer.Client(), t, rand.Text()}
}

func (q *queue) work(callers agenttemporal.Callers) {
	w := newWorker(q.Client, q.name, callers)
	must(q.t, w.Start())
	q.t.Cleanup(w.Stop)
}

// spawn starts a worker process, and returns what kills it.
func (q *queue) spawn(bank string) (kill func()) {
	process := exec.Command(os.Args[0])
	process.Env = append(os.Environ(), "WORKER_TEMPORAL="+devServer.FrontendHostPort(), "WORKER_QUEUE="+q.name, "WORKER_BANK="+bank)
	process.Stderr = q.t.Output()
	_, err := process.StdinPipe()
	must(q.t, errors.Join(err, process.Start()))
	kill = sync.OnceFunc(func() { _, _ = process.Process.Kill(), process.Wait() })
	q.t.Cleanup(kill)
	return kill
}

func (q *queue) start(o order) client.WorkflowRun {
	run, err := q.ExecuteWorkflow(q.t.Context(), client.StartWorkflowOptions{
		TaskQueue: q.name, WorkflowExecutionTimeout: 5 * time.Minute, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 2},
	}, refundWorkflow, o)
	must(q.t, err)
	return run
}

func (q *queue) wantPaid(run client.WorkflowRun, cents int64) {
	q.t.Helper()
	var paid int64
	if err := run.Get(q.t.Context(), &paid); err != nil || paid != cents {
		q.t.Fatalf("got %d, %v; want %d", paid, err, cents)
	}
}

func (q *queue) failure(run client.WorkflowRun) agent.Result {
	q.t.Helper()
	err := run.Get(q.t.Context(), nil)
	result, ok := agenttemporal.ResultOf(err)
	if !ok {
		q.t.Fatalf("the workflow ended with %v", err)
	}
	return result
}

// waitUntilPending waits for the step to have reported the text, at that attempt or a later one.
func (q *queue) waitUntilPending(run client.WorkflowRun, text string, attempt int32) {
	q.t.Helper()
	eventually(q.t, text, func() bool {
		described, err := q.DescribeWorkflow(q.t.Context(), run.GetID(), "")
		must(q.t, err)
		pending := described.RawResponse.GetPendingActivities()
		return len(pending) == 1 && pending[0].GetAttempt() >= attempt && strings.Contains(pending[0].GetLastFailure().GetMessage(), text)
	})
}

func (q *queue) history(run client.WorkflowRun) *history.History {
	all := &history.History{}
	for events := q.GetWorkflowHistory(q.t.Context(), run.GetID(), "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		must(q.t, err)
		all.Events = append(all.Events, event)
	}
	return all
}

// hold keeps handlers from returning until release is called.
func hold(t *testing.T, bank *fixture.Bank) (release func()) {
	held, release := context.WithCancel(t.Context())
	bank.OnCall(func(context.Context, *bankv1.Account) error { <-held.Done(); return nil })
	return release
}

func TestWorkersKilledWhileAwaitingApprovalAndDuringTheStep(t *testing.T) {
	t.Parallel()
	q, bank := newQueue(t), fixture.New(t)
	url, release := serveGateway(t, bank, agent.SurfaceWorkflow), hold(t, bank)
	kill := q.spawn(url)
	run := q.start(order{Cents: 64900})
	q.waitUntilPending(run, "awaiting approval", 2)
	events := len(q.history(run).GetEvents())
	q.waitUntilPending(run, "awaiting approval", 4)
	if later := len(q.history(run).GetEvents()); later != events {
		t.Errorf("waiting grew the history from %d events to %d", events, later)
	}
	kill()

	bank.Decide(entered(t, bank, agent.StateAwaiting).ApprovalID, true)
	kill = q.spawn(url)
	eventually(t, "the handler", func() bool { return len(bank.Runs()) > 0 })
	kill()

	release()
	q.spawn(url)
	q.wantPaid(run, 64900)
	wantRuns(t, bank, 1)
}

func TestAWorkerKilledWithItsHandlerLeavesTheOutcomeToAnOperator(t *testing.T) {
	t.Parallel()
	q, folder := newQueue(t), t.TempDir()
	journal := filepath.Join(folder, "journal.db")
	effects := func() int { found, _ := filepath.Glob(filepath.Join(folder, "effect*")); return len(found) }
	kill := q.spawn(journal)
	run := q.start(order{Method: "bank.wire", Cents: 100})
	eventually(t, "the handler", func() bool { return effects() > 0 })
	kill()

	q.spawn(journal)
	q.waitUntilPending(run, "is unknown", 4)
	store, err := agentsql.Open(t.Context(), journal)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	operator := fixture.New(t, func(config *agent.Config) { config.Store = store }).Runtime.Review(fixture.Manager)
	trail, _, err := operator.Audit(t.Context(), agent.AuditQuery{Limit: 1})
	must(t, err)
	key := agent.Key{Tenant: "acme", ActorID: "alice", Surface: agent.SurfaceWorkflow, InvocationID: trail[0].InvocationID}
	_, err = operator.Resolve(t.Context(), key, true, "The partner has it.")
	must(t, err)
	if result := q.failure(run); !result.Executed || effects() != 1 {
		t.Errorf("after %d effects: %s", effects(), result.JSON())
	}
}

func TestRetryContinuationAndResetReachOneReceipt(t *testing.T) {
	t.Parallel()
	q, bank := newQueue(t), fixture.New(t)
	q.work(always(bank.Runtime.As(fixture.Alice)))
	run := q.start(order{Cents: 100, Again: "continue"})
	q.wantPaid(run, 100)
	firstTask := slices.IndexFunc(q.history(run).GetEvents(), func(e *history.HistoryEvent) bool {
		return e.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
	})
	reset, err := q.ResetWorkflowExecution(t.Context(), &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: client.DefaultNamespace, WorkflowExecution: &common.WorkflowExecution{WorkflowId: run.GetID()},
		WorkflowTaskFinishEventId: int64(firstTask + 1), RequestId: rand.Text(),
	})
	must(t, err)
	q.wantPaid(q.GetWorkflow(t.Context(), run.GetID(), reset.GetRunId()), 100)
	wantRuns(t, bank, 1)
	if replays := strings.Count(bank.Observed()["audit"], `"replayed"`); replays < 3 {
		t.Errorf("the step was replayed %d times", replays)
	}

	again, err := q.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: run.GetID(), TaskQueue: q.name}, refundWorkflow, order{Cents: 100})
	must(t, err)
	q.wantPaid(again, 100)
	wantRuns(t, bank, 2)
}

func TestCancellingAWorkflowWithdrawsItsCall(t *testing.T) {
	t.Parallel()
	q, bank := newQueue(t), fixture.New(t)
	q.work(always(bank.Runtime.As(fixture.Alice)))
	run := q.start(order{Cents: 64900})
	entered(t, bank, agent.StateAwaiting)
	must(t, q.CancelWorkflow(t.Context(), run.GetID(), ""))
	if err := run.Get(t.Context(), nil); !temporal.IsCanceledError(err) {
		t.Fatalf("the workflow ended with %v", err)
	}
	entered(t, bank, agent.StateWithdrawn)
	wantRuns(t, bank, 0)
}

func TestCancellingDoesNotHideAnEffect(t *testing.T) {
	t.Parallel()
	q, bank := newQueue(t), fixture.New(t)
	release := hold(t, bank)
	q.work(always(bank.Runtime.As(fixture.Alice)))
	run := q.start(order{Cents: 100})
	entered(t, bank, agent.StateRunning)
	must(t, q.CancelWorkflow(t.Context(), run.GetID(), ""))
	eventually(t, "the withdrawal", func() bool { return strings.Contains(q.history(run).String(), "connect-agent.Withdraw") })
	release()
	q.wantPaid(run, 100)
	wantRuns(t, bank, 1)
}

func TestHistoryHoldsNoCredentials(t *testing.T) {
	t.Parallel()
	const secret = "token-7f3a"
	q, bank := newQueue(t), fixture.New(t)
	var attempts atomic.Int32
	q.work(func(_ context.Context, p agenttemporal.Principal) (agent.Caller, error) {
		if attempts.Add(1) == 1 {
			return nil, errors.New("cannot refresh " + secret)
		}
		return bank.Runtime.As(agent.Actor{ID: p.ID, Tenant: p.Tenant, Credentials: http.Header{"Authorization": {"Bearer " + secret}}}), nil
	})
	run := q.start(order{Cents: 100})
	q.wantPaid(run, 100)
	data, err := proto.Marshal(q.history(run))
	must(t, err)
	if text := string(data); strings.Contains(text, secret) || !strings.Contains(text, "could not act for the principal") {
		t.Errorf("the history is %q", text)
	}
}

func listWorkflow(ctx workflow.Context, count int32) (int, error) {
	accounts, err := agenttemporal.Stream(ctx, bankv1agent.BankServiceListAccounts, agenttemporal.Step{Key: "list"}, &bankv1.ListAccountsRequest{Count: count})
	return len(accounts), err
}

func TestAStreamStep(t *testing.T) {
	t.Parallel()
	q := newQueue(t)
	q.work(always(dial(t, serveGateway(t, fixture.New(t), agent.SurfaceWorkflow), fixture.Alice)))
	for _, count := range []int64{0, 3} {
		run, err := q.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: q.name}, listWorkflow, int32(count))
		must(t, err)
		q.wantPaid(run, count)
	}
}
