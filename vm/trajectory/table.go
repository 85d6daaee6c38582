package trajectory

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"

	"github.com/cespare/xxhash/v2"

	"github.com/appa-lang/appa/vm/codec"
)

// ID is a key of fixed size for a name of any size. The empty name is the zero ID.
type ID [16]byte

// idOf holds a short name as it is, to spare the hot path a hash. The last byte keeps the two forms apart.
func idOf(name string) (id ID) {
	if len(name) >= len(id) {
		return digestOf(name)
	}
	copy(id[:], name)
	id[len(id)-1] = byte(len(name))
	return id
}

// callKey is idOf with a cheap hash and the id's tail. Ids come from the host, and two
// that collided would be taken for one call sent twice, which releases nothing new.
func callKey(callID string) (id ID) {
	if len(callID) < len(id) {
		return idOf(callID)
	}
	copy(id[:], callID[len(callID)-8:])
	binary.BigEndian.PutUint64(id[8:], xxhash.Sum64String(callID)|0x80)
	return id
}

func digestOf(text string) (id ID) {
	sum := sha256.Sum256(bytesOf(text))
	copy(id[:], sum[:])
	id[len(id)-1] |= 0x80
	return id
}

func numberID(n uint64) (id ID) {
	binary.BigEndian.PutUint64(id[:], n)
	return id
}

// row is the constraint of a table's values: each has a binary form of at least one byte.
type row[V any] interface {
	*V
	code(*codec.Codec)
}

// table holds rows by scope, mostly an actor, and key. Rows are values: to change one, copy, edit and put it.
type table[V any, P row[V]] struct {
	unscoped map[ID]V
	scoped   map[ID]map[ID]V
	// scratch is where a row is coded; a local would escape to the heap on every write.
	scratch *V
}

// anyTable is a table, whatever its rows.
type anyTable interface {
	load(scope, key ID, value []byte) error
	dump(tx *transaction, tag byte)
}

func (t *table[V, P]) in(scope ID) map[ID]V {
	if scope == (ID{}) {
		return t.unscoped
	}
	return t.scoped[scope]
}

func (t *table[V, P]) get(scope, key ID) (V, bool) {
	v, ok := t.in(scope)[key]
	return v, ok
}

func (t *table[V, P]) has(scope, key ID) bool {
	_, ok := t.in(scope)[key]
	return ok
}

func (t *table[V, P]) set(scope, key ID, v V) {
	rows := t.in(scope)
	if rows == nil {
		if rows = map[ID]V{}; scope == (ID{}) {
			t.unscoped = rows
		} else if t.scoped == nil {
			t.scoped = map[ID]map[ID]V{scope: rows}
		} else {
			t.scoped[scope] = rows
		}
	}
	rows[key] = v
}

func (t *table[V, P]) all(yield func(scope ID, rows map[ID]V) bool) {
	if !yield(ID{}, t.unscoped) {
		return
	}
	for scope, rows := range t.scoped {
		if !yield(scope, rows) {
			return
		}
	}
}

func (t *table[V, P]) load(scope, key ID, value []byte) error {
	if len(value) == 0 {
		delete(t.in(scope), key)
		return nil
	}
	var v V
	c := codec.Reader(value)
	P(&v).code(&c)
	t.set(scope, key, v)
	return c.Finish()
}

func (t *table[V, P]) dump(tx *transaction, tag byte) {
	for scope, rows := range t.all {
		for key, v := range rows {
			tx.rows.add(tx.rowKey(tag, scope, key), t.encode(tx, v))
		}
	}
}

func (t *table[V, P]) encode(tx *transaction, v V) []byte {
	if t.scratch == nil {
		t.scratch = new(V)
	}
	*t.scratch = v
	tx.coder = codec.Writer(tx.coder.Written()[:0])
	P(t.scratch).code(&tx.coder)
	return tx.coder.Written()
}

// put changes a row as part of tx.
func (t *table[V, P]) put(tx *transaction, tag byte, scope, key ID, v V) {
	name := t.remember(tx, tag, scope, key)
	tx.rows.add(name, t.encode(tx, v))
	t.set(scope, key, v)
}

func (t *table[V, P]) remove(tx *transaction, tag byte, scope, key ID) {
	if t.has(scope, key) {
		tx.rows.add(t.remember(tx, tag, scope, key), nil)
		delete(t.in(scope), key)
	}
}

// remember notes how to undo a change to a row, and returns the row's stored key.
func (t *table[V, P]) remember(tx *transaction, tag byte, scope, key ID) []byte {
	var old []byte
	if v, ok := t.get(scope, key); ok {
		old = t.encode(tx, v)
	}
	name := tx.rowKey(tag, scope, key)
	tx.undo.add(name, old)
	tx.vital = tx.vital || tag != tagCall && tag != tagActor && tag != tagHead
	return name
}

// transaction is the changes of one step. They are made to the family at once, and can be undone.
type transaction struct {
	rows, undo, records Writes
	vital               bool
	coder               codec.Codec
	key                 []byte
}

func (tx *transaction) reset() {
	tx.rows, tx.undo, tx.records, tx.vital = tx.rows[:0], tx.undo[:0], tx.records[:0], false
}

func (tx *transaction) rowKey(tag byte, scope, key ID) []byte {
	if tx.key = append(tx.key[:0], tag); scope != (ID{}) {
		tx.key = append(tx.key, scope[:]...)
	}
	tx.key = append(tx.key, key[:]...)
	return tx.key
}

// Writes is a list of keys with their new values, in its binary form.
type Writes []byte

func (w *Writes) add(key, value []byte) {
	c := codec.Writer(*w)
	c.Bytes(&key)
	c.Bytes(&value)
	*w = c.Written()
}

// All yields each key and its value, which is nil for a deletion.
func (w Writes) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for c := codec.Reader(w); c.More(); {
			var key, value []byte
			c.Bytes(&key)
			if c.Bytes(&value); len(value) == 0 {
				value = nil
			}
			if !yield(key, value) {
				return
			}
		}
	}
}
