package idempotency

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
)

// Identity says which record a call claims. Its parts may hold any bytes, and
// never run together: ("a:b", "c") and ("a", "b:c") are two identities.
type Identity struct {
	// Scope is whose call it is, such as a tenant or a workflow. Required.
	Scope string
	// Operation is the kind of call. If it is empty, a key is one key across
	// everything that the scope does.
	Operation string
	// Key tells the call from others of its scope and operation. Required.
	Key string
}

// String returns the parts, quoted so that they are safe in a log or a
// terminal: ("user_1", "createNote", "k1").
func (id Identity) String() string {
	return fmt.Sprintf("(%q, %q, %q)", id.Scope, id.Operation, id.Key)
}

const (
	// noOperation stands in for the length of an empty operation.
	noOperation = math.MaxUint32
	// stackBuffer is enough to hash an ordinary identity with no allocation.
	stackBuffer = 320
)

// Digest returns the SHA-256 of the scope, the operation and the key, each as
// its length in 32 big-endian bits and then its bytes. An empty operation is
// the length 0xFFFFFFFF alone.
func (id Identity) Digest() [32]byte {
	b := appendPart(make([]byte, 0, stackBuffer), id.Scope)
	if id.Operation == "" {
		b = binary.BigEndian.AppendUint32(b, noOperation)
	} else {
		b = appendPart(b, id.Operation)
	}
	return sha256.Sum256(appendPart(b, id.Key))
}

// ProviderKey returns the idempotency key to send to a provider, written as a
// version 4 UUID because some accept nothing else. The namespace keeps apart
// applications that share an account with the provider.
//
// The key is the first 16 bytes of the SHA-256 of "onceward/provider-key", the
// namespace and the digest, each preceded by its length as in
// [Identity.Digest], with the UUID's version and variant bits set.
func (id Identity) ProviderKey(namespace string) string {
	key := id.providerKey(namespace)
	text := hex.AppendEncode(make([]byte, 0, 36), key[:4])
	for _, group := range [...][]byte{key[4:6], key[6:8], key[8:10], key[10:]} {
		text = hex.AppendEncode(append(text, '-'), group)
	}
	return string(text)
}

// ProviderKeyHex returns [Identity.ProviderKey] without its hyphens, for
// providers that allow only 32 characters.
func (id Identity) ProviderKeyHex(namespace string) string {
	key := id.providerKey(namespace)
	return string(hex.AppendEncode(make([]byte, 0, 32), key[:]))
}

func (id Identity) providerKey(namespace string) [16]byte {
	digest := id.Digest()
	b := appendPart(make([]byte, 0, stackBuffer), "onceward/provider-key")
	sum := sha256.Sum256(appendPart(appendPart(b, namespace), digest[:]))
	sum[6] = sum[6]&0x0f | 0x40
	sum[8] = sum[8]&0x3f | 0x80
	return [16]byte(sum[:16])
}

func appendPart[T string | []byte](b []byte, part T) []byte {
	return append(appendLength(b, len(part)), part...)
}

func appendLength(b []byte, n int) []byte {
	return binary.BigEndian.AppendUint32(b, uint32(n)) //nolint:gosec // Names and headers are far below 4 GiB.
}
