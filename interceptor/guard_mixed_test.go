package interceptor_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/onceward/onceward/activity"
	"github.com/onceward/onceward/effects"
	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/interceptor/failure"
)

var byFirstArgument = interceptor.Guard{Key: func(args []any) string { return args[0].(string) }}

func TestConcludeGivesAGuardedActivitysResultInItsOwnType(t *testing.T) {
	t.Parallel()
	type receipt struct{ ID string }
	for name, dc := range map[string]converter.DataConverter{"plain": converter.GetDefaultDataConverter(), "encrypted": encrypting('a')} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, rigOptions{})
			r.functions["Legacy"] = func(context.Context, string) (receipt, error) { return receipt{r.send("charge", "")}, nil }
			r.functions["Conclude"] = func(ctx context.Context, invoice string) (string, error) {
				found, err := activity.Conclude(ctx, effects.Effect[receipt]{Name: "Legacy", Key: invoice, Input: []any{invoice}})
				return found.ID, err
			}
			r.workflows["Main"] = func(ctx workflow.Context) (string, error) {
				if err := workflow.ExecuteActivity(withAttempts(ctx, 1), "Legacy", "inv").Get(ctx, nil); err != nil {
					return "", err
				}
				return ask(ctx, "Conclude", "inv")
			}
			o := guarding(byFirstArgument)
			o.DataConverter = dc
			r.serve(o)
			assert.Equal(t, "charge-1", r.result(r.begin()))
		})
	}
}

func TestAGuardedBodyThatChargedOnTheStoreIsNotCertainlyRejected(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.functions["Legacy"] = func(ctx context.Context) (string, error) {
		if _, err := effects.Run(ctx, r.store, r.effect("charge", order{Scope: "s", Key: "a"})); err != nil {
			return "", err
		}
		return "", temporal.NewApplicationError("no", "Declined")
	}
	r.workflows["Main"] = func(ctx workflow.Context) (string, error) { return ask(ctx, "Legacy") }
	r.serve(guarding(interceptor.Guard{Rejected: []string{"Declined"}}))
	assert.Equal(t, failure.TypePartial, r.result(r.begin()))
	assert.Equal(t, 1, r.count("charge"))
}

func TestOnceInPlaceOfAGuardDoesNotSendWhatIsInDoubt(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.functions["Legacy"] = func(context.Context, string) (string, error) {
		r.send("charge", "")
		return "", errStaged
	}
	r.workflows["Main"] = func(ctx workflow.Context) (string, error) {
		// A poll that the stopped worker left behind may swallow an attempt.
		return get(ctx, workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(withAttempts(ctx, 0), 5*time.Second), "Legacy", "inv"))
	}
	r.serve(guarding(byFirstArgument))
	run := r.begin()
	r.awaitDoubt()

	r.functions["Legacy"] = func(ctx context.Context, invoice string) (string, error) {
		_, err := r.charge(ctx, order{Key: invoice})
		if errors.Is(err, effects.ErrInDoubt) {
			return "held", nil
		}
		return "sent", err
	}
	r.serve(interceptor.Options{})
	assert.Equal(t, "held", r.result(run))
	assert.Equal(t, 1, r.count("charge"))
}

func TestAChildConcludesItsSiblingsEffectByNamingTheScope(t *testing.T) {
	t.Parallel()
	r := newRig(t, rigOptions{})
	r.functions["Conclude"] = func(ctx context.Context, scope string) (string, error) {
		return activity.Conclude(ctx, r.effect("charge", order{Scope: scope, Key: "a"}))
	}
	r.workflows["Child"] = func(ctx workflow.Context, pays bool, scope string) (string, error) {
		if pays {
			return chargeWorkflow(ctx, order{Key: "a"})
		}
		return ask(ctx, "Conclude", scope)
	}
	r.workflows["Main"] = func(ctx workflow.Context) (string, error) {
		paid, _ := child(ctx, "", true, "")
		unnamed, _ := child(ctx, "", false, "")
		named, err := child(ctx, "", false, r.scope())
		return paid + " " + unnamed + " " + named, err
	}
	r.serve(interceptor.Options{})
	assert.Equal(t, "charge-1 "+failure.TypeMismatch+" charge-1", r.result(r.begin()))
}
