package interceptor_test

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/onceward/onceward/activity"
	"github.com/onceward/onceward/effects"
	"github.com/onceward/onceward/interceptor"
	"github.com/onceward/onceward/internal/testenv"
	"github.com/onceward/onceward/internal/testenv/temporaltest"
)

// aesCodec encrypts with the key that its value names, and decrypts with any.
type aesCodec byte

func (k aesCodec) aead() cipher.AEAD {
	block, _ := aes.NewCipher([]byte(strings.Repeat(string(rune(k)), 16)))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

func (k aesCodec) Encode(payloads []*commonpb.Payload) (sealed []*commonpb.Payload, _ error) {
	for _, p := range payloads {
		data, err := proto.Marshal(p)
		if err != nil {
			return nil, err
		}
		sealed = append(sealed, &commonpb.Payload{
			Metadata: map[string][]byte{"encoding": []byte("binary/encrypted"), "key": {byte(k)}},
			Data:     k.aead().Seal(nil, nil, data, nil),
		})
	}
	return sealed, nil
}

func (aesCodec) Decode(payloads []*commonpb.Payload) (opened []*commonpb.Payload, _ error) {
	for _, p := range payloads {
		if key := p.GetMetadata()["key"]; len(key) == 1 {
			data, err := aesCodec(key[0]).aead().Open(nil, nil, p.GetData(), nil)
			p = new(commonpb.Payload)
			if err = errors.Join(err, proto.Unmarshal(data, p)); err != nil {
				return nil, err
			}
		}
		opened = append(opened, p)
	}
	return opened, nil
}

func encrypting(key aesCodec) converter.DataConverter {
	return converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), key)
}

const marker = "card-4242-4242-4242"

// shows looks for the marker as it is, and in base64 at each of the three alignments.
func shows(text string) bool {
	for skip := range 3 {
		if strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(marker[skip:skip+15]))) {
			return true
		}
	}
	return strings.Contains(text, marker)
}

// encryptedRig has a Redis of its own, and returns everything that was ever written to it.
func encryptedRig(t *testing.T, dc converter.DataConverter, codec effects.Codec) (r *rig, written func() string) {
	server := testenv.PrivateRedis(t)
	r = newRig(t, rigOptions{redis: testenv.Connect(t, server.Addr()), store: effects.Options{Codec: codec}})
	r.useConverter(dc)
	return r, func() string {
		config, err := server.Client().ConfigGet(t.Context(), "dir").Result()
		require.NoError(t, err)
		files, err := filepath.Glob(filepath.Join(config["dir"], "*", "*.aof"))
		require.NoError(t, err)
		require.Len(t, files, 1)
		aof, err := os.ReadFile(files[0])
		require.NoError(t, err)
		return string(aof)
	}
}

// useConverter dials again, with the plugin.
func (r *rig) useConverter(dc converter.DataConverter) {
	o := temporaltest.ClientOptions(r.t)
	o.DataConverter = dc
	o.FailureConverter = temporal.NewDefaultFailureConverter(temporal.DefaultFailureConverterOptions{DataConverter: dc, EncodeCommonAttributes: true})
	o.Plugins = []client.Plugin{interceptor.NewPlugin(r.store, interceptor.Options{Guards: map[string]interceptor.Guard{"Legacy": {}}})}
	r.client = temporaltest.Dial(r.t, o)
}

func TestEncryptingConverterLeavesNoMarkerInRedisOrHistoryAndSurvivesKeyRotation(t *testing.T) {
	t.Parallel()
	for name, dc := range map[string]converter.DataConverter{"encrypted": encrypting('a'), "plain": converter.GetDefaultDataConverter()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, written := encryptedRig(t, dc, interceptor.NewCodec(dc))
			r.functions["Declined"] = r.declining(marker)
			r.functions["Secret"] = func(ctx context.Context, input string) (string, error) {
				_, _ = activity.Once(ctx, r.answering("lost", errors.New(marker)))
				return activity.Once(ctx, effects.Effect[string]{Key: "a", Input: input, Do: func(ctx context.Context, call *effects.Call) (string, error) {
					r.send("charge", "")
					return marker, call.SaveNote(ctx, marker)
				}})
			}
			r.workflows["Main"] = func(ctx workflow.Context) (string, error) {
				declined, declinedErr := declinedWorkflow(ctx)
				secret, err := call(ctx, "Secret", marker)
				return declined + secret, errors.Join(declinedErr, err)
			}
			r.serveWith(worker.Options{})
			run := r.begin()
			assert.Equal(t, declinedTwice(marker)+marker, r.result(run))
			assert.Equal(t, name == "plain", shows(written()), "in Redis")
			history := temporaltest.History(t, r.client, run)
			for _, event := range history {
				// The SDK decodes a local activity's failure messages in place before it sends their marker.
				for f := event.GetMarkerRecordedEventAttributes().GetFailure(); f != nil; f = f.GetCause() {
					f.Message = ""
				}
			}
			assert.Equal(t, name == "plain", shows(fmt.Sprint(history)), "in the history")

			r.store = openStore(t, r.redis, effects.Options{Namespace: r.store.Namespace(), Codec: interceptor.NewCodec(encrypting('b'))})
			r.useConverter(encrypting('b'))
			r.queue += "-rotated"
			r.serveWith(worker.Options{})
			assert.Equal(t, declinedTwice(marker)+marker, r.result(r.start(client.StartWorkflowOptions{ID: run.GetID()})))
			assert.Equal(t, 3, r.count("charge"))
		})
	}
}

func TestGuardedResultIsEncryptedAndResolvableWithOrWithoutAStoreCodec(t *testing.T) {
	t.Parallel()
	for name, codec := range map[string]effects.Codec{"with": interceptor.NewCodec(encrypting('a')), "without": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, written := encryptedRig(t, encrypting('a'), codec)
			r.functions["Legacy"] = func(_ context.Context, lost bool) (decline, error) {
				if r.send("charge", ""); lost {
					return decline{}, errStaged
				}
				return decline{Code: marker}, nil
			}
			r.workflows["Main"] = func(ctx workflow.Context) (string, error) {
				var first, second decline
				ctx = withAttempts(ctx, 0)
				err := errors.Join(
					workflow.ExecuteActivity(ctx, "Legacy", false).Get(ctx, &first),
					workflow.ExecuteActivity(ctx, "Legacy", true).Get(ctx, &second))
				return fmt.Sprint(first, second), err
			}
			r.serveWith(worker.Options{})
			run := r.begin()
			r.resolve(r.awaitDoubt().ID, effects.Resolution{Verdict: effects.VerdictPerformed, Result: json.RawMessage(`{"Cents": 7}`)})
			assert.Equal(t, "{"+marker+" 0} { 7}", r.result(run))
			assert.Equal(t, "{"+marker+" 0} { 7}", r.result(r.reset(run)))
			assert.Equal(t, 2, r.count("charge"))
			assert.False(t, shows(written()), "in Redis")
			assert.False(t, shows(fmt.Sprint(temporaltest.History(t, r.client, run))), "in the history")
		})
	}
}

func TestCodecGivesBackEachValueAndItsJSON(t *testing.T) {
	t.Parallel()
	codec := interceptor.NewCodec(encrypting('a'))
	for wantJSON, value := range map[string]any{
		`null`: (*decline)(nil), `0`: 0, `""`: "", `[]`: []string{}, `"/wA="`: []byte{0xff, 0},
		`{"Code":"a\udcff","Cents":9007199254740993}`: decline{"a\xff", 1<<53 + 1},
		`{"Code":"é","Cents":0}`:                      decline{Code: "é"},
		`{"Wei":1000000000000000000}`:                 struct{ Wei big.Int }{*big.NewInt(1e18)},
	} {
		data, err := codec.Encode(value)
		require.NoError(t, err)
		back := reflect.New(reflect.TypeOf(value))
		require.NoError(t, codec.Decode(data, back.Interface()))
		assert.Equal(t, value, back.Elem().Interface())
		var raw json.RawMessage
		require.NoError(t, codec.Decode(data, &raw))
		assert.Equal(t, wantJSON, string(raw))
	}
}

func TestCodecReadsAProtoMessageFromItsOwnFormAndFromAnOperatorsJSON(t *testing.T) {
	t.Parallel()
	codec := interceptor.NewCodec(nil)
	for _, value := range []any{durationpb.New(time.Minute), json.RawMessage(`"60s"`)} {
		data, err := codec.Encode(value)
		require.NoError(t, err)
		var (
			message *durationpb.Duration
			raw     json.RawMessage
		)
		require.NoError(t, codec.Decode(data, &message))
		require.NoError(t, codec.Decode(data, &raw))
		assert.Equal(t, time.Minute, message.AsDuration())
		assert.Equal(t, `"60s"`, string(raw))
	}
}

func TestCodecWithoutTheKeyFailsInsteadOfReturningCiphertext(t *testing.T) {
	t.Parallel()
	data, err := interceptor.NewCodec(encrypting('a')).Encode(marker)
	require.NoError(t, err)
	assert.ErrorContains(t, interceptor.NewCodec(nil).Decode(data, new(json.RawMessage)), "binary/encrypted")
	assert.ErrorContains(t, interceptor.NewCodec(nil).Decode(data, new(string)), "binary/encrypted")
}

func FuzzCodecDecode(f *testing.F) {
	codec := interceptor.NewCodec(nil)
	for _, value := range []any{nil, "a\xff", []byte("b"), decline{}, durationpb.New(1)} {
		data, err := codec.Encode(value)
		require.NoError(f, err)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var raw json.RawMessage
		if codec.Decode(data, &raw) == nil {
			assert.True(t, json.Valid(raw))
		}
	})
}
