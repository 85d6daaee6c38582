// Package codec reads and writes a compact binary form with one function for
// both directions, so that the two cannot drift apart.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrDamaged means that the input is not what the coding function describes.
var ErrDamaged = errors.New("the data is cut short or malformed")

// Codec either fills values from a buffer or appends them to one.
type Codec struct {
	buffer  []byte
	reading bool
	damaged bool
}

// Writer returns a Codec that appends to dst.
func Writer(dst []byte) Codec { return Codec{buffer: dst} }

// Reader returns a Codec that reads src.
func Reader(src []byte) Codec { return Codec{buffer: src, reading: true} }

// Written returns a writer's buffer.
func (c *Codec) Written() []byte { return c.buffer }

// More reports whether a reader has input left.
func (c *Codec) More() bool { return len(c.buffer) > 0 }

// Finish reports whether a reader took exactly its input.
func (c *Codec) Finish() error {
	if c.damaged || c.More() {
		return ErrDamaged
	}
	return nil
}

func (c *Codec) fail() { c.buffer, c.damaged = nil, true }

func (c *Codec) uvarint(x uint64) uint64 {
	if !c.reading {
		c.buffer = binary.AppendUvarint(c.buffer, x)
		return x
	}
	x, size := binary.Uvarint(c.buffer)
	if size <= 0 {
		c.fail()
		return 0
	}
	c.buffer = c.buffer[size:]
	return x
}

// count codes a length. Every item takes a byte, so a larger one than the input is false.
func (c *Codec) count(n int) int {
	if !c.reading {
		c.buffer = binary.AppendUvarint(c.buffer, uint64(n))
		return n
	}
	x := c.uvarint(0)
	if x > uint64(len(c.buffer)) {
		c.fail()
		return 0
	}
	return int(x)
}

func (c *Codec) take(n int) []byte {
	if n > len(c.buffer) {
		c.fail()
		return nil
	}
	taken := c.buffer[:n:n]
	c.buffer = c.buffer[n:]
	return taken
}

// Uint codes an integer. A negative one works too, but takes ten bytes.
func Uint[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int64](c *Codec, x *T) {
	if !c.reading {
		c.buffer = binary.AppendUvarint(c.buffer, uint64(*x))
		return
	}
	wide := c.uvarint(0)
	if *x = T(wide); uint64(*x) != wide {
		c.fail()
	}
}

// Flags codes up to 64 booleans as one integer.
func (c *Codec) Flags(flags ...*bool) {
	var bits uint64
	for i, flag := range flags {
		if *flag {
			bits |= 1 << i
		}
	}
	if bits = c.uvarint(bits); c.reading {
		for i, flag := range flags {
			*flag = bits&(1<<i) != 0
		}
	}
}

// String codes a string. A read one is a copy.
func String[T ~string](c *Codec, s *T) {
	switch {
	case c.reading:
		*s = T(c.take(c.count(0)))
	case *s == "":
		c.buffer = append(c.buffer, 0)
	default:
		c.buffer = append(binary.AppendUvarint(c.buffer, uint64(len(*s))), *s...)
	}
}

// Texts codes strings as String does, and writes them faster.
func (c *Codec) Texts(texts ...*string) {
	if c.reading {
		for _, text := range texts {
			String(c, text)
		}
		return
	}
	buffer := c.buffer
	for _, text := range texts {
		if buffer = binary.AppendUvarint(buffer, uint64(len(*text))); *text != "" {
			buffer = append(buffer, *text...)
		}
	}
	c.buffer = buffer
}

// Bytes codes a byte slice. A read one is a part of the input.
func (c *Codec) Bytes(b *[]byte) {
	switch {
	case c.reading:
		*b = c.take(c.count(0))
	case len(*b) == 0:
		c.buffer = append(c.buffer, 0)
	default:
		c.buffer = append(binary.AppendUvarint(c.buffer, uint64(len(*b))), *b...)
	}
}

// Fixed codes bytes whose number both sides know.
func (c *Codec) Fixed(b []byte) {
	if c.reading {
		copy(b, c.take(len(b)))
	} else {
		c.buffer = append(c.buffer, b...)
	}
}

// Len codes a slice's length and returns it. The caller then codes each element.
func Len[T any](c *Codec, items *[]T) int {
	n := c.count(len(*items))
	if c.reading {
		if *items = nil; n > 0 {
			*items = make([]T, n)
		}
	}
	return n
}

// Uints codes a slice of integers.
func Uints(c *Codec, items *[]uint32) {
	for i := range Len(c, items) {
		Uint(c, &(*items)[i])
	}
}

// Strings codes a slice of strings.
func Strings(c *Codec, items *[]string) {
	for i := range Len(c, items) {
		String(c, &(*items)[i])
	}
}
