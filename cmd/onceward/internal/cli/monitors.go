package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/onceward/onceward/cmd/onceward/internal/output"
	"github.com/onceward/onceward/effects"
	"github.com/onceward/onceward/monitor"
)

type monitorDocument struct {
	Name         string          `json:"name"`
	Partition    string          `json:"partition"`
	State        monitor.State   `json:"state"`
	WorkflowID   string          `json:"workflow_id"`
	First        json.RawMessage `json:"first"`
	FirstError   string          `json:"first_error,omitempty"`
	Cursor       json.RawMessage `json:"cursor"`
	CursorError  string          `json:"cursor_error,omitempty"`
	Version      uint64          `json:"version"`
	MovedAt      timestamp       `json:"moved_at"`
	PolledAt     timestamp       `json:"polled_at"`
	Rewindable   bool            `json:"rewindable"`
	Failures     int             `json:"failures"`
	LastError    string          `json:"last_error"`
	FailedAt     timestamp       `json:"failed_at"`
	Held         bool            `json:"lease_held"`
	Owner        string          `json:"lease_owner"`
	Token        uint64          `json:"lease_token"`
	LeaseExpires timestamp       `json:"lease_expires_at"`
}

type placedMonitor struct {
	monitor.Status
	partition string
}

func (m placedMonitor) document() monitorDocument {
	d := monitorDocument{
		Name: m.Name, Partition: m.partition, State: m.State, WorkflowID: m.WorkflowID, Version: m.Version,
		MovedAt: timestamp(m.MovedAt), PolledAt: timestamp(m.PolledAt), Rewindable: m.Rewindable,
		Failures: m.Failures, LastError: m.LastError, FailedAt: timestamp(m.FailedAt),
		Held: m.Held(), Owner: m.Owner, Token: m.Token, LeaseExpires: timestamp(m.Expires),
	}
	d.First, d.FirstError = decode(m.First)
	d.Cursor, d.CursorError = decode(m.Cursor)
	return d
}

const monitorHeader = "MONITOR,PARTITION,STATE,LEASE,MOVED,POLLED,FAILURES,CURSOR"

func (m monitorDocument) row() []string {
	holder := ""
	if m.Held {
		holder = m.Owner
	}
	return []string{
		m.Name, m.Partition, string(m.State), holder, m.MovedAt.age(), m.PolledAt.age(), fmt.Sprint(m.Failures),
		valueText(m.Cursor, m.CursorError),
	}
}

func (m monitorDocument) write(p *output.Printer) {
	lease, rewinding := "free", "would count or emit again what it passes over"
	if m.Held {
		lease = "held until " + m.LeaseExpires.String()
	}
	if m.Rewindable {
		rewinding = "repeats no counter or event"
	}
	p.Fields(
		"Name", m.Name,
		"Partition", m.Partition,
		"State", string(m.State),
		"Workflow", m.WorkflowID,
		"Cursor", cmp.Or(valueText(m.Cursor, m.CursorError), "(the checkpoint has vanished)"),
		"First cursor", valueText(m.First, m.FirstError),
		"Moved", m.MovedAt.withAge(),
		"Polled", m.PolledAt.withAge(),
		"Failures in a row", fmt.Sprint(m.Failures),
		"Last failure", m.FailedAt.withAge(),
		"Last error", m.LastError,
		"Lease", lease,
		"Last owner", m.Owner,
		"Fencing token", fmt.Sprint(m.Token),
		"A rewind", rewinding,
	)
}

func (a *app) monitorsCommand() *cobra.Command {
	list := &cobra.Command{
		Use:     "list",
		Short:   "List monitors, with their leases and checkpoints",
		Example: "  onceward monitors list",
		Args:    arguments(),
	}
	limit := limitFlag(list)
	list.RunE = func(cmd *cobra.Command, _ []string) error {
		monitors, err := a.monitors(cmd.Context(), *limit)
		if err != nil {
			return err
		}
		printListing(a, newListing(monitors, *limit, placedMonitor.document), "No monitors.", monitorHeader, monitorDocument.row)
		return nil
	}

	show := &cobra.Command{
		Use:               "show NAME",
		Short:             "Show one monitor's cursor, lease and last error",
		Example:           "  onceward monitors show deposits",
		Args:              arguments("the monitor's name"),
		ValidArgsFunction: completeFirst(a.monitorNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			m, err := a.findMonitor(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			d := m.document()
			a.print(d, func() { d.write(a.out) })
			return nil
		},
	}
	monitors := group("monitors", "Watch and steer monitors", list, show, a.rewindCommand())
	monitors.AddCommand(mapped(orders, a.orderCommand)...)
	return monitors
}

func (a *app) monitors(ctx context.Context, limit number) ([]placedMonitor, error) {
	monitors, err := gather(ctx, a, func(ctx context.Context, s *effects.Store) ([]placedMonitor, error) {
		statuses, err := readPages(limit, func(after string) (effects.Page[monitor.Status], error) {
			return monitor.List(ctx, s, monitor.Query{After: after, Limit: limit.pageSize()})
		})
		return mapped(statuses, func(m monitor.Status) placedMonitor { return placedMonitor{m, s.PartitionName()} }), err
	})
	slices.SortStableFunc(monitors, func(x, y placedMonitor) int { return cmp.Compare(x.Name, y.Name) })
	return monitors, err
}

func (a *app) monitorNames(ctx context.Context) ([]string, error) {
	monitors, err := a.monitors(ctx, 0)
	return slices.Compact(mapped(monitors, func(m placedMonitor) string { return m.Name })), err
}

func (a *app) findMonitor(ctx context.Context, name string) (placedMonitor, error) {
	found, err := gather(ctx, a, func(ctx context.Context, s *effects.Store) ([]placedMonitor, error) {
		status, err := monitor.GetStatus(ctx, s, name)
		if errors.Is(err, monitor.ErrNotFound) {
			return nil, nil
		}
		return []placedMonitor{{status, s.PartitionName()}}, err
	})
	if err != nil {
		return placedMonitor{}, err
	}
	return only(found, fmt.Sprintf("monitor %q", name), func(m placedMonitor) string { return m.partition }, func() error {
		names, err := a.monitorNames(ctx)
		return cmp.Or(err, notFoundf("there is no monitor %q; %s has %s", name, a.searched(), quoted(names)))
	})
}
