package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/connect-agent/connect-agent/contrib/agenttemporal"
	"github.com/connect-agent/connect-agent/contrib/internal/toolloop"
	"github.com/connect-agent/connect-agent/internal/fixture"
	"github.com/connect-agent/connect-agent/internal/testpb/bankv1"
	"github.com/connect-agent/connect-agent/runtime/agent"
	"github.com/connect-agent/connect-agent/runtime/agentgateway"
)

// proxied returns Alice's access through a proxy, which is given each request and the gateway.
func proxied(t *testing.T, bank *fixture.Bank, surface agent.Surface, proxy func(http.ResponseWriter, *http.Request, http.Handler)) agent.Caller {
	gateway, err := agentgateway.NewHandler(bank.Runtime, agentgateway.Config{Surface: surface, Authenticate: fixture.Authenticate})
	must(t, err)
	return dial(t, listen(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { proxy(w, r, gateway) })), fixture.Alice)
}

// flakyChat's proxy answers by itself while status is set.
func flakyChat(t *testing.T, bank *fixture.Bank) (_ *chat, status *atomic.Int32) {
	status = new(atomic.Int32)
	caller := proxied(t, bank, agent.SurfaceTools, func(w http.ResponseWriter, r *http.Request, gateway http.Handler) {
		if code := int(status.Load()); code != 0 {
			http.Error(w, "proxy", code)
			return
		}
		gateway.ServeHTTP(w, r)
	})
	return newChat(t, "chat", toolloop.Config{Caller: caller}), status
}

// A model that heard "failed" of the first refund would make it again, and of the second would drop it.
func TestAProxysRefusalIsNotTheResultOfACall(t *testing.T) {
	t.Parallel()
	for _, code := range []int32{401, 403, 404, 429} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			t.Parallel()
			bank := fixture.New(t)
			c, status := flakyChat(t, bank)
			turn := c.call(refundCall("small", 100), refundCall("large", 64900))
			bank.Decide(entered(t, bank, agent.StateAwaiting).ApprovalID, true)
			status.Store(code)
			turn.Resume(t.Context(), 0)
			wantPaused(t, turn, true)
			turn = c.run(t.Context())
			wantPaused(t, turn, true)
			status.Store(0)
			turn.Resume(t.Context(), time.Minute)
			want(t, c.results(), completed, completed)
			wantRuns(t, bank, 2)
		})
	}
}

// The journal has no such calls, so no operator could end the pause.
func TestTheRuntimesRefusalEndsTheDoubtAboutALostRequest(t *testing.T) {
	t.Parallel()
	c, status := flakyChat(t, fixture.New(t))
	status.Store(http.StatusBadGateway)
	turn := c.call(refundCall("denied", 500000), refundCall("invalid", -1))
	wantPaused(t, turn, true)
	status.Store(0)
	turn.Resume(t.Context(), 0)
	want(t, c.results(), agent.CodePolicyDenied, agent.CodeInputInvalid)
}

func TestAWithdrawalWaitsForARequestThatIsStillOnItsWay(t *testing.T) {
	t.Parallel()
	q, bank := newQueue(t), fixture.New(t)
	var requests atomic.Int32
	overtaken, overtake := context.WithCancel(t.Context())
	q.work(always(proxied(t, bank, agent.SurfaceWorkflow, func(w http.ResponseWriter, r *http.Request, gateway http.Handler) {
		if requests.Add(1) > 1 {
			defer overtake()
			gateway.ServeHTTP(w, r)
			return
		}
		// Like many a proxy, it delivers a request whose sender has left.
		r = buffered(t, r)
		<-overtaken.Done()
		gateway.ServeHTTP(httptest.NewRecorder(), r)
	})))
	run := q.start(order{Cents: 100})
	eventually(t, "the request", func() bool { return requests.Load() > 0 })
	must(t, q.CancelWorkflow(t.Context(), run.GetID(), ""))
	q.wantPaid(run, 100)
	wantRuns(t, bank, 1)
}

func buffered(t *testing.T, r *http.Request) *http.Request {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		t.Error(err)
	}
	r = r.WithContext(context.WithoutCancel(r.Context()))
	r.Body = io.NopCloser(bytes.NewReader(body))
	return r
}

func TestAStepThatLosesAccessDoesNotDenyItsEffect(t *testing.T) {
	t.Parallel()
	for name, later := range map[string]func(*fixture.Bank) (agent.Caller, error){
		"the principal is gone": func(*fixture.Bank) (agent.Caller, error) {
			return nil, &agent.Error{Code: agent.CodeForbidden, Message: "The user has left."}
		},
		"the capability is gone": func(replica *fixture.Bank) (agent.Caller, error) { return replica.Runtime.As(fixture.Alice), nil },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			q, bank := newQueue(t), fixture.New(t)
			replica := bank.Replica(func(config *agent.Config) { config.Only.Tags = []string{"accounts"} })
			bank.OnCall(func(context.Context, *bankv1.Account) error { return errors.New("the line dropped") })
			q.work(func(context.Context, agenttemporal.Principal) (agent.Caller, error) {
				if len(bank.Runs()) > 0 {
					return later(replica)
				}
				return bank.Runtime.As(fixture.Alice), nil
			})
			if result := q.failure(q.start(order{Cents: 100})); result.Status != agent.StatusOutcomeUnknown || result.InvocationID == "" {
				t.Errorf("the step ended with %s", result.JSON())
			}
		})
	}
}
