package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/onceward/onceward/effects"
	"github.com/onceward/onceward/internal/localserver/redisserver"
)

// bench is one run: its options, its report, and what the current row has started.
type bench struct {
	options
	report
	started []func() error
}

func (b *bench) atTearDown(stop func() error) { b.started = append(b.started, stop) }

func (b *bench) tearDown() (err error) {
	for _, stop := range slices.Backward(b.started) {
		err = errors.Join(err, stop())
	}
	b.started = nil
	return err
}

type persistence bool

const (
	inMemory    persistence = false
	fsyncAlways persistence = true
)

// startRedis returns a client, with go-redis's default options, of a new server.
func (b *bench) startRedis(ctx context.Context, p persistence) (*redis.Client, error) {
	server, err := redisserver.Start(ctx, redisserver.Options{
		Binary: b.redisServer, AOF: p == fsyncAlways,
		// A rewrite would run in the next contender's turn.
		Args: []string{"--auto-aof-rewrite-percentage", "0"},
	})
	if err != nil {
		return nil, err
	}
	b.atTearDown(server.Close)
	return server.Client(), nil
}

const namespace = "payments"

// openStore opens a store with the default options. Only its advice about the server is silenced.
func (b *bench) openStore(ctx context.Context, rdb redis.UniversalClient) (*effects.Store, error) {
	s, err := effects.Open(ctx, rdb, effects.Options{Namespace: namespace, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	b.atTearDown(s.Close)
	return s, nil
}

func (b *bench) describeMachine(ctx context.Context) error {
	rdb, err := b.startRedis(ctx, inMemory)
	if err != nil {
		return err
	}
	info := rdb.InfoMap(ctx, "server")
	server := "Redis " + info.Item("Server", "redis_version")
	if version := info.Item("Server", "valkey_version"); version != "" {
		server = "Valkey " + version
	}
	processor := runtime.GOARCH
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // only Linux has it
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(cpuinfo); model != nil {
		processor = string(model[1])
	}
	b.printf("%s, %d cores, %s, %s, %s\n", processor, runtime.NumCPU(), runtime.GOOS, runtime.Version(), server)
	return errors.Join(info.Err(), b.tearDown())
}

// infoSum adds up numeric fields of one section of INFO.
func infoSum(ctx context.Context, rdb *redis.Client, section string, fields ...string) (float64, error) {
	info := rdb.InfoMap(ctx, section)
	if info.Err() != nil {
		return 0, info.Err()
	}
	var sum float64
	for _, field := range fields {
		n, err := strconv.ParseFloat(info.Item(section, field), 64)
		if err != nil {
			return 0, fmt.Errorf("INFO's %s: %w", field, err)
		}
		sum += n
	}
	return sum, nil
}

// redisCPU is the processor time that the servers have used so far, together.
func redisCPU(ctx context.Context, servers []*redis.Client) (time.Duration, error) {
	var seconds float64
	for _, rdb := range servers {
		used, err := infoSum(ctx, rdb, "CPU", "used_cpu_user", "used_cpu_sys")
		if err != nil {
			return 0, err
		}
		seconds += used
	}
	return time.Duration(seconds * float64(time.Second)), nil
}
