package idempotency_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/onceward/onceward/idempotency"
)

var note = idempotency.Identity{Scope: "user_1", Operation: "createNote", Key: "8e03978e-40d5-43e8-bc93-6894a57f9324"}

// These values are in users' stores and at their providers. A change that
// breaks this test makes payments in flight happen twice.
func TestStoredValuesNeverChange(t *testing.T) {
	assert.Equal(t, "efbac56b9695040b97cafd84ae37832df242f1eff0a669d6f576e450c19d09fd", fmt.Sprintf("%x", note.Digest()))
	assert.Equal(t, "0a8d077c5d48c50ecb7d26e498df6d5049ea77ab725b29ac32c88a2ac3b8d993",
		fmt.Sprintf("%x", idempotency.Identity{Scope: note.Scope, Key: note.Key}.Digest()))
	assert.Equal(t, "de6a82ae-8344-4834-984a-c04c53fe5165", note.ProviderKey("shop"))
	assert.Equal(t, "de6a82ae83444834984ac04c53fe5165", note.ProviderKeyHex("shop"))

	for want, input := range map[string]any{
		"74234e98afe7498fb5daf1f36ac2d78acc339464f950703b8c019892f982b90b": nil,
		"31657af35ddcff9571b52aa2acd67049e4ee86f96c1cb17f7e1cb465838b4726": map[string]any{"currency": "EUR", "amount": 1500},
	} {
		got, err := idempotency.FingerprintInput(input)
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprintf("%x", got))
	}
	assert.Equal(t, "d659595178c3e07e5cb5b411f0e704e48c1c109230ef266e006446ed6bbba528",
		fmt.Sprintf("%x", fingerprintOf(t, "POST /notes?draft=1", "Content-Type: text/plain\r\n", "hello", "content-type")))
}

func TestPartsNeverRunTogether(t *testing.T) {
	parts := []string{"", "a", "b", "a:b", "ab", `a", "b`, "\x00\x00\x00\x01a", "\xff\xff\xff\xff", strings.Repeat("a", 500)}
	seen := map[string]bool{}
	for _, scope := range parts {
		for _, operation := range parts {
			for _, key := range parts {
				id := idempotency.Identity{Scope: scope, Operation: operation, Key: key}
				for _, form := range []string{fmt.Sprint(id.Digest()), id.String(), id.ProviderKey("a"), id.ProviderKey("b")} {
					require.False(t, seen[form], "%s", id)
					seen[form] = true
				}
			}
		}
	}
}

func TestProviderKeyIsAVersion4UUID(t *testing.T) {
	for i := range 100 {
		id := idempotency.Identity{Scope: "s", Key: strconv.Itoa(i)}
		require.Regexp(t, `^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`, id.ProviderKey("shop"))
		require.Equal(t, strings.ReplaceAll(id.ProviderKey("shop"), "-", ""), id.ProviderKeyHex("shop"))
	}
}

func TestStringIsSafeInATerminal(t *testing.T) {
	assert.Equal(t, `("a\n", "", "\x1b[2J\xff")`, idempotency.Identity{Scope: "a\n", Key: "\x1b[2J\xff"}.String())
}

func BenchmarkDigest(b *testing.B) {
	for b.Loop() {
		note.Digest()
	}
}

func BenchmarkProviderKey(b *testing.B) {
	for b.Loop() {
		note.ProviderKey("shop")
	}
}
