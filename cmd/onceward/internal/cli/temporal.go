package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"

	"github.com/onceward/onceward/effects"
	"github.com/onceward/onceward/interceptor"
)

// remotePatience bounds one exchange with Temporal or a codec server.
const remotePatience = 10 * time.Second

var errNoTemporal = usagef("no Temporal is named by --temporal-address, TEMPORAL_ADDRESS or a profile")

// profile is Temporal's configuration: the flags, then the environment, then temporal.toml.
func (a *app) profile() (envconfig.ClientConfigProfile, error) {
	p, err := envconfig.LoadClientConfigProfile(envconfig.LoadClientConfigProfileOptions{
		ConfigFileProfile: a.temporalProfile, EnvLookup: a.env,
	})
	if err != nil {
		return p, usagef("read Temporal's configuration: %w", err)
	}
	p.Address = cmp.Or(a.temporalAddress, p.Address)
	p.Namespace = cmp.Or(a.temporalNamespace, p.Namespace, client.DefaultNamespace)
	p.Codec = cmp.Or(p.Codec, &envconfig.ClientConfigCodec{})
	p.Codec.Endpoint = cmp.Or(a.codecEndpoint, p.Codec.Endpoint)
	return p, nil
}

// remoteConverter goes through the profile's codec server, and is nil if there is none. It is envconfig's own,
// but with a timeout.
func remoteConverter(p envconfig.ClientConfigProfile) (converter.DataConverter, error) {
	if p.Codec.Endpoint == "" {
		return nil, nil
	}
	endpoint := strings.ReplaceAll(p.Codec.Endpoint, "{namespace}", p.Namespace)
	if u, err := url.Parse(endpoint); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, usagef("the codec endpoint must be a URL that starts with http:// or https://")
	}
	return converter.NewRemoteDataConverter(converter.GetDefaultDataConverter(), converter.RemoteDataConverterOptions{
		Endpoint: endpoint,
		Client:   http.Client{Timeout: remotePatience},
		ModifyRequest: func(r *http.Request) error {
			r.Header.Set("X-Namespace", p.Namespace)
			if p.Codec.Auth != "" {
				r.Header.Set("Authorization", p.Codec.Auth)
			}
			return nil
		},
	}), nil
}

// codec is nil if no codec server is configured.
func (a *app) codec() (effects.Codec, error) {
	p, err := a.profile()
	if err != nil {
		return nil, err
	}
	remote, err := remoteConverter(p)
	if remote == nil {
		return nil, err
	}
	return interceptor.NewCodec(remote), nil
}

// temporal connects to a Temporal namespace, which is the profile's if none is given.
func (a *app) temporal(ctx context.Context, namespace string) (client.Client, error) {
	p, err := a.profile()
	if err != nil {
		return nil, err
	}
	if p.Address == "" {
		return nil, errNoTemporal
	}
	p.Namespace = cmp.Or(namespace, p.Namespace)
	options, err := p.ToClientOptions(envconfig.ToClientOptionsRequest{})
	if err != nil {
		return nil, usagef("read Temporal's configuration: %w", err)
	}
	if options.DataConverter, err = remoteConverter(p); err != nil {
		return nil, err
	}
	options.Logger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

	ctx, cancel := context.WithTimeout(ctx, remotePatience)
	defer cancel()
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("cannot use Temporal at %s: %w", p.Address, err)
	}
	a.closers = append(a.closers, c.Close)
	return c, nil
}

// workflowState is whether an effect's workflow can still make an attempt.
type workflowState string

const (
	workflowOpen     workflowState = "open"
	workflowClosed   workflowState = "closed"
	workflowNotFound workflowState = "not_found"
	workflowUnknown  workflowState = "unknown" // Temporal could not be asked
	workflowNone     workflowState = "none"
)

type workflowDocument struct {
	ID     string        `json:"id"`
	State  workflowState `json:"state"`
	Detail string        `json:"detail"`
}

// askAboutWorkflow cannot fail: an effect must be resolvable while Temporal is down.
func (a *app) askAboutWorkflow(ctx context.Context, origin effects.Origin) workflowDocument {
	id := origin.WorkflowID
	answer := func(state workflowState, format string, args ...any) workflowDocument {
		return workflowDocument{ID: id, State: state, Detail: fmt.Sprintf(format, args...)}
	}
	unknown := func(err error) workflowDocument {
		return answer(workflowUnknown, "Could not ask Temporal whether workflow %q will make another attempt: %s.", id, explain(err))
	}
	if id == "" {
		return answer(workflowNone, "Its latest attempt ran in no workflow, so another comes only if its caller tries again.")
	}
	c, err := a.temporal(ctx, origin.Namespace)
	if err != nil {
		return unknown(err)
	}
	ctx, cancel := context.WithTimeout(ctx, remotePatience)
	defer cancel()

	// The latest run: a reset, a retry or a continuation keeps the scope, and so the effect.
	described, err := c.DescribeWorkflow(ctx, id, "")
	if _, ok := errors.AsType[*serviceerror.NotFound](err); ok {
		return answer(workflowNotFound, "Temporal has no workflow %q. Unless this is the wrong Temporal, "+
			"it has closed and been removed, and no attempt will come from it.", id)
	} else if err != nil {
		return unknown(err)
	}
	if info := described.RawResponse.GetWorkflowExecutionInfo(); info.GetCloseTime() != nil {
		return answer(workflowClosed, "Workflow %q has closed (%s), so no attempt will come from it.", id, info.GetStatus())
	}
	for _, pending := range described.RawResponse.GetPendingActivities() {
		if pending.GetActivityType().GetName() != origin.Activity {
			continue
		}
		switch next := pending.GetNextAttemptScheduleTime(); {
		case pending.GetState() == enumspb.PENDING_ACTIVITY_STATE_PAUSED:
			return answer(workflowOpen, "Workflow %q is open, but %s is paused: no attempt comes until it is unpaused.", id, origin.Activity)
		case next != nil:
			return answer(workflowOpen, "Workflow %q is open, and retries %s at %s.", id, origin.Activity, timestamp(next.AsTime()))
		}
		return answer(workflowOpen, "Workflow %q is open, and is retrying %s.", id, origin.Activity)
	}
	return answer(workflowOpen, "Workflow %q is open, but Temporal shows no retry of %s: an attempt comes only if the workflow makes one.",
		id, origin.Activity)
}
