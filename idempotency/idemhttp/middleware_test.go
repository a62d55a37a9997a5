package idemhttp_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/effects"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/idempotency/idemhttp"
	"github.com/onceward/onceward/internal/testenv"
)

func TestRetryIsReplayedAndAnotherRequestIsRefused(t *testing.T) {
	t.Parallel()
	testenv.EachRedis(t, func(t *testing.T, rdb redis.UniversalClient) {
		a := serve(t, setup{rdb: rdb}, echo)
		a.post("/notes", "one").isFresh(t, 201, "one")
		a.post("/notes?", "one", "Idempotency-Key", `"k1"`).isReplay(t, 201, "one")
		a.post("/notes", "two").isProblem(t, 422, idemhttp.ProblemMismatch)
		a.post("/other", "one").isProblem(t, 422, idemhttp.ProblemMismatch)
		put := a.request("/notes", "one")
		put.Method = http.MethodPut
		a.do(put).isProblem(t, 422, idemhttp.ProblemMismatch)
		a.ran(1)
		require.Equal(t, []effects.Outcome{"fresh", "replayed", "mismatch", "mismatch", "mismatch"}, a.seen())
	})
}

func TestRequestTakesTwoRoundTripsAndReplayOne(t *testing.T) {
	t.Parallel()
	rdb, proxy := testenv.ProxiedRedis(t)
	a := serve(t, setup{rdb: rdb, store: effects.Options{ClaimTTL: time.Hour}}, echo)
	a.post("/", "warm", "Idempotency-Key", "warm").isFresh(t, 201, "warm")
	proxy.ResetCounts()
	a.post("/", "x").isFresh(t, 201, "x")
	require.Equal(t, 2, proxy.Requests())
	a.post("/", "x").isReplay(t, 201, "x")
	require.Equal(t, 3, proxy.Requests())
}

func TestFiftyEqualRequestsAcrossTwoServersRunOnce(t *testing.T) {
	t.Parallel()
	var arrived atomic.Int32
	g := newGate(t)
	s := setup{
		Options: idemhttp.Options{Wait: patience, Scope: func(*http.Request) string { arrived.Add(1); return "acme" }},
		store:   effects.Options{Namespace: testenv.Namespace(t)},
	}
	servers := []*app{serve(t, s, g.then(echo)), serve(t, s, g.then(echo))}
	var replies []<-chan reply
	for i := range 50 {
		a := servers[i%2]
		replies = append(replies, a.start(a.request("/", "pay")))
	}
	require.Eventually(t, func() bool { return arrived.Load() == 50 }, patience, tick)
	g.open()

	replays := 0
	for _, c := range replies {
		r := await(t, c)
		require.Equal(t, "pay", r.body)
		replays += len(r.header.Values("Idempotent-Replayed"))
	}
	require.Equal(t, 49, replays)
	require.EqualValues(t, 1, servers[0].runs.Load()+servers[1].runs.Load())
}

func TestMismatchIsAnsweredWhileTheFirstRunsAndTenantsAreApart(t *testing.T) {
	t.Parallel()
	g := newGate(t)
	a := serve(t, setup{Options: idemhttp.Options{Wait: time.Hour}}, inTurn(g.then(echo), echo))
	first := a.start(a.request("/pay?dry=1", "x"))
	await(t, g.reached)

	a.post("/pay", "x").isProblem(t, 422, idemhttp.ProblemMismatch)
	a.post("/pay", "x", "Tenant", "globex").isFresh(t, 201, "x")
	g.open()
	await(t, first).isFresh(t, 201, "x")
	a.post("/pay", "x").isProblem(t, 422, idemhttp.ProblemMismatch)
	a.post("/pay?dry=1", "x").isReplay(t, 201, "x")
}

func TestDuplicateThatOutwaitsGets409(t *testing.T) {
	t.Parallel()
	for _, wait := range []time.Duration{-1, time.Nanosecond, 50 * time.Millisecond} {
		g := newGate(t)
		a := serve(t, setup{Options: idemhttp.Options{Wait: wait}}, g.then(echo))
		first := a.start(a.request("/", "x"))
		await(t, g.reached)

		began := time.Now()
		busy := a.post("/", "x")
		busy.isProblem(t, 409, idemhttp.ProblemInProgress)
		require.GreaterOrEqual(t, time.Since(began), wait)
		require.Equal(t, "1", busy.header.Get("Retry-After"))
		g.open()
		await(t, first).isFresh(t, 201, "x")
	}
}

func TestWaiterRunsWhenTheHolderDidNothing(t *testing.T) {
	t.Parallel()
	var begun atomic.Int32
	g, s := newGate(t), setup{Options: idemhttp.Options{Wait: patience}}
	claims(&s.store, &begun)
	a := serve(t, s, inTurn(g.then(status(429)), echo))
	first := a.start(a.request("/", "x"))
	await(t, g.reached)
	second := a.start(a.request("/", "x"))
	require.Eventually(t, func() bool { return begun.Load() > 2 }, patience, tick)
	g.open()
	await(t, first).isFresh(t, 429, "")
	await(t, second).isFresh(t, 201, "x")
}

func TestWaiterThatHangsUpStopsWaiting(t *testing.T) {
	t.Parallel()
	var begun atomic.Int32
	g, s := newGate(t), setup{Options: idemhttp.Options{Wait: time.Hour}}
	claims(&s.store, &begun)
	a := serve(t, s, g.then(echo))
	first := a.start(a.request("/", "x"))
	await(t, g.reached)
	ctx, hangUp := context.WithCancel(t.Context())
	a.start(a.request("/", "x").WithContext(ctx))
	require.Eventually(t, func() bool { return begun.Load() > 2 }, patience, tick)
	hangUp()
	require.Eventually(t, func() bool { return len(a.seen()) == 1 }, patience, tick)
	g.open()
	await(t, first).isFresh(t, 201, "x")
	require.Equal(t, []effects.Outcome{"busy", "fresh"}, a.seen())
}

func TestKeyRules(t *testing.T) {
	t.Parallel()
	a := serve(t, setup{Options: idemhttp.Options{Required: true}}, echo)
	a.post("/", "", "Idempotency-Key", "-").isProblem(t, 400, idemhttp.ProblemMissingKey)
	for _, key := range []string{"", "a,b", `"open`, `"a";p=1`, "é", strings.Repeat("k", 256)} {
		a.post("/", "", "Idempotency-Key", key).isProblem(t, 400, idemhttp.ProblemInvalidKey)
	}
	twice := a.request("/", "")
	twice.Header.Add("Idempotency-Key", "k1")
	require.Contains(t, a.do(twice).isProblem(t, 400, idemhttp.ProblemInvalidKey).Detail, "repeated")
	a.ran(0)

	for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodOptions} {
		for _, key := range []string{"-", "k1", "k1", "a,b"} {
			r := a.request("/", "", "Idempotency-Key", key, "Tenant", "-")
			r.Method = method
			a.do(r).isFresh(t, 201, "")
		}
	}
	a.ran(12)
	require.Empty(t, a.stored())
}

func TestRequestWithoutKeyPassesThrough(t *testing.T) {
	t.Parallel()
	errs := make(chan error, 2)
	a := serve(t, setup{}, func(w http.ResponseWriter, r *http.Request) {
		idemhttp.NotPerformed(r.Context())
		errs <- idemhttp.Commit(r.Context(), func(*effects.Tx) {})
		_, ok := idemhttp.FromContext(r.Context())
		fmt.Fprint(w, ok)
	})
	for range 2 {
		a.post("/", "x", "Idempotency-Key", "-").isFresh(t, 200, "false")
		require.ErrorIs(t, <-errs, idempotency.ErrMissingKey)
	}
	a.ran(2)
}

func TestBadScopeNeverRunsTheHandler(t *testing.T) {
	t.Parallel()
	a := serve(t, setup{}, echo)
	a.post("/", "x", "Tenant", "-").isProblem(t, 500, idemhttp.ProblemInternal)
	a.post("/", "x", "Tenant", strings.Repeat("t", 2049)).isProblem(t, 500, idemhttp.ProblemInternal)
	a.ran(0)
}

func TestOperationAndPartitionComeFromTheRequest(t *testing.T) {
	t.Parallel()
	o := idemhttp.Options{OperationFunc: func(r *http.Request) string { return r.URL.Path }, Partition: tenant}
	a := serve(t, setup{Options: o}, func(w http.ResponseWriter, r *http.Request) {
		request, _ := idemhttp.FromContext(r.Context())
		fmt.Fprint(w, request.Identity)
	})
	a.post("/a", "").isFresh(t, 200, `("acme", "/a", "k1")`)
	a.post("/b", "").isFresh(t, 200, `("acme", "/b", "k1")`)
	a.post("/a", "").isReplay(t, 200, `("acme", "/a", "k1")`)
	partitions, err := a.store.Partitions(t.Context())
	require.NoError(t, err)
	require.Contains(t, partitions, "acme")
	require.Empty(t, a.stored(), "records in the default partition")
}

func TestARequestWithNoPartitionIsKeptInTheStoresOwn(t *testing.T) {
	t.Parallel()
	a := serve(t, setup{Options: idemhttp.Options{Partition: func(*http.Request) string { return "" }}}, func(http.ResponseWriter, *http.Request) {})
	a.post("/", "").isFresh(t, 200, "")
	require.Len(t, a.stored(), 1)
}

func TestRightsAreCheckedInTheRequestsPartition(t *testing.T) {
	t.Parallel()
	store := openStore(t, testenv.Redis(t), effects.Options{}).
		As(effects.Caller{Name: "api", Partitions: map[string]effects.Right{"acme": effects.Write}})
	_, err := idemhttp.Middleware(store, idemhttp.Options{Scope: tenant})
	require.ErrorIs(t, err, effects.ErrDenied)

	once, err := idemhttp.Middleware(store, idemhttp.Options{Scope: tenant, Partition: tenant})
	require.NoError(t, err)
	a := &app{t: t, Server: listen(t, once(http.HandlerFunc(echo)), false)}
	a.post("/", "x").isFresh(t, 201, "x")
	a.post("/", "x", "Tenant", "globex").isProblem(t, 500, idemhttp.ProblemInternal)
}

func TestNamedHeadersAreInTheFingerprint(t *testing.T) {
	t.Parallel()
	a := serve(t, setup{Options: idemhttp.Options{FingerprintHeaders: []string{"accept-language"}}}, echo)
	a.post("/", "x", "Other", "1").isFresh(t, 201, "x")
	a.post("/", "x", "Other", "€").isReplay(t, 201, "x")
	a.post("/", "x", "Accept-Language", "").isProblem(t, 422, idemhttp.ProblemMismatch)
	p := a.post("/", "x", "Accept-Language", "€").isProblem(t, 400, idemhttp.ProblemInvalidRequest)
	require.Contains(t, p.Detail, "Accept-Language")
}

func TestRequestsAndEffectsNeverCollide(t *testing.T) {
	t.Parallel()
	a := serve(t, setup{Options: idemhttp.Options{Operation: "pay"}}, echo)
	a.post("/", "x").isFresh(t, 201, "x")
	got, err := effects.Run(t.Context(), a.store, effects.Effect[int]{
		Scope: "acme", Name: "pay", Key: "k1", Do: func(context.Context, *effects.Call) (int, error) { return 7, nil },
	})
	require.NoError(t, err)
	require.Equal(t, 7, got)
	a.post("/", "x").isReplay(t, 201, "x")
}

func TestBodyOverTheLimitIsRefusedBeforeAnyClaim(t *testing.T) {
	t.Parallel()
	a := serve(t, setup{Options: idemhttp.Options{MaxBodyBytes: 4}}, echo)
	require.Contains(t, a.post("/", "12345").isProblem(t, 413, idemhttp.ProblemBodyTooLarge).Detail, "4 bytes")
	chunked := a.request("/", "12345")
	chunked.ContentLength = -1
	a.do(chunked).isProblem(t, 413, idemhttp.ProblemBodyTooLarge)
	require.Empty(t, a.stored())
	a.post("/", "1234").isFresh(t, 201, "1234")
}

func TestIncompleteBodyClaimsNothing(t *testing.T) {
	t.Parallel()
	a := serve(t, setup{}, echo)
	conn, err := net.Dial("tcp", a.Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: a\r\nTenant: acme\r\nIdempotency-Key: k1\r\nContent-Length: 5\r\n\r\n12")
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	answer, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Contains(t, string(answer), idemhttp.ProblemInvalidRequest)
	a.post("/", "12345").isFresh(t, 201, "12345")
}

func TestBodyReadFurtherOutIsNotTakenForEmpty(t *testing.T) {
	t.Parallel()
	a := serve(t, setup{Options: idemhttp.Options{Scope: func(r *http.Request) string { return r.FormValue("user") }}}, echo)
	a.post("/", "user=1&amount=5", "Content-Type", "application/x-www-form-urlencoded").isProblem(t, 500, idemhttp.ProblemInternal)
	a.ran(0)
}

func TestPathCountsAsTheClientSentIt(t *testing.T) {
	t.Parallel()
	a := serve(t, setup{outside: func(next http.Handler) http.Handler {
		mux := http.NewServeMux()
		mux.Handle("/v1/", http.StripPrefix("/v1", next))
		mux.Handle("/v2/", http.StripPrefix("/v2", next))
		return mux
	}}, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.URL.Path) })
	a.post("/v1/pay", "").isFresh(t, 200, "/pay")
	a.post("/v2/pay", "").isProblem(t, 422, idemhttp.ProblemMismatch)
}

func TestMiddlewareAppliedTwiceDoesNotWaitForItself(t *testing.T) {
	t.Parallel()
	for _, operation := range []string{"", "inner"} {
		var inner http.Handler
		a := serve(t, setup{}, func(w http.ResponseWriter, r *http.Request) { inner.ServeHTTP(w, r) })
		once, err := idemhttp.Middleware(a.store, idemhttp.Options{Scope: tenant, Operation: operation})
		require.NoError(t, err)
		inner = once(http.HandlerFunc(echo))
		a.post("/", "x").isFresh(t, 201, "x")
		a.post("/", "x").isReplay(t, 201, "x")
		a.ran(1)
	}
}

func TestUploadsLeaveNoTemporaryFiles(t *testing.T) {
	t.Parallel()
	a := serve(t, setup{}, func(w http.ResponseWriter, r *http.Request) {
		_ = r.ParseMultipartForm(0)
		if file, _, err := r.FormFile("receipt"); err == nil {
			defer file.Close()
			fmt.Fprint(w, file.(*os.File).Name())
		}
	})
	const form = "--b\r\nContent-Disposition: form-data; name=receipt; filename=r.txt\r\n\r\npaid\r\n--b--\r\n"
	spilled := a.post("/", form, "Content-Type", "multipart/form-data; boundary=b").body
	require.Contains(t, spilled, "multipart-")
	require.NoFileExists(t, spilled)
}

func TestKeysExpireResolvedOrNot(t *testing.T) {
	t.Parallel()
	a := serve(t, setup{}, inTurn(echo, crash))
	a.post("/", "x").isFresh(t, 201, "x")
	require.Error(t, a.post("/", "x", "Idempotency-Key", "k2").err)
	require.Len(t, a.stored(), 2)
	for key := range a.stored() {
		require.InDelta(t, 24*time.Hour, a.rdb.PTTL(t.Context(), key).Val(), float64(10*time.Minute))
	}

	a = serve(t, setup{Options: idemhttp.Options{Lifetime: 20 * time.Millisecond}}, echo)
	a.post("/", "x").isFresh(t, 201, "x")
	require.Eventually(t, func() bool { return len(a.stored()) == 0 }, patience, tick)
	a.post("/", "y").isFresh(t, 201, "y")
}

func TestProblemsCanBeReplaced(t *testing.T) {
	t.Parallel()
	causes := make(chan error, 1)
	a := serve(t, setup{Options: idemhttp.Options{WriteProblem: func(w http.ResponseWriter, _ *http.Request, p idemhttp.Problem) {
		causes <- p.Err
		w.WriteHeader(http.StatusTeapot)
		fmt.Fprint(w, p.Status)
	}}}, echo)
	a.post("/", "x").isFresh(t, 201, "x")
	a.post("/", "y").isFresh(t, 418, "422")
	require.ErrorIs(t, <-causes, effects.ErrMismatch)
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	store := openStore(t, testenv.Redis(t), effects.Options{})
	for name, o := range map[string]idemhttp.Options{
		"Scope":              {},
		"OperationFunc":      {Scope: tenant, Operation: "a", OperationFunc: tenant},
		"Operation":          {Scope: tenant, Operation: strings.Repeat("o", 2049)},
		"Lifetime":           {Scope: tenant, Lifetime: -1},
		"MaxBodyBytes":       {Scope: tenant, MaxBodyBytes: -1},
		"StallTimeout":       {Scope: tenant, StallTimeout: -1},
		"FingerprintHeaders": {Scope: tenant, FingerprintHeaders: []string{"Accept, Content-Type"}},
	} {
		_, err := idemhttp.Middleware(store, o)
		require.ErrorContains(t, err, name)
	}
	_, err := idemhttp.Middleware(nil, idemhttp.Options{Scope: tenant})
	require.ErrorIs(t, err, effects.ErrInvalid)
}
