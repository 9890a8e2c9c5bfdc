package trail

import (
	"encoding/binary"
	"errors"

	"github.com/afterimage-db/afterimage/internal/core/change"
)

// factPrefix begins the key of something that the writer has found out. Its value is where it did.
const factPrefix = 'f'

// AddFact keeps some bytes for good, from the next commit on.
func (t *Trail) AddFact(fact []byte, at Place) error {
	return t.batch.Set(append([]byte{factPrefix}, fact...), at[:], nil)
}

// Facts visits what was passed to AddFact, in no useful order.
func (v *View) Facts(visit func(fact []byte, at Place) error) error {
	facts, err := v.snapshot.Scan([]byte{factPrefix})
	if err != nil {
		return err
	}
	for more := facts.First(); more && err == nil; more = facts.Next() {
		var at Place
		copy(at[:], facts.Value())
		err = visit(facts.Key()[1:], at)
	}
	return errors.Join(err, facts.Close())
}

// Mask has each record changed as it is read, before any filter sees it.
func (v *View) Mask(mask func(*change.Record) error) { v.mask = mask }

// Annotate has what is known of each record, and is not stored with it, added as it is read.
func (v *View) Annotate(annotate func(*change.Record, Place)) { v.annotate = annotate }

func (v *View) readChunk(key chunkKey, data []byte, visit func(Hit) error) error {
	if v.mask == nil && v.annotate == nil {
		return readChunk(key, data, v.source, visit)
	}
	var masked Hit // One for all, as its address is taken.
	return readChunk(key, data, v.source, func(hit Hit) error {
		masked = hit
		if v.annotate != nil {
			v.annotate(&masked.Record, hit.Group.Place())
		}
		if v.mask != nil {
			if err := v.mask(&masked.Record); err != nil {
				return err
			}
		}
		return visit(masked)
	})
}

// hashPrefix begins the key of a masked value's hash, after its generation. Its value says which column had it.
const hashPrefix = 'v'

func generationKey(generation uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{hashPrefix}, generation)
}

// AddHash keeps a hash until its generation is dropped, from the next commit on.
func (t *Trail) AddHash(generation, hash uint64, holder []byte) error {
	return t.batch.Set(binary.BigEndian.AppendUint64(generationKey(generation), hash), holder, nil)
}

// DropHashes removes the generations before one.
func (t *Trail) DropHashes(before uint64) error {
	return t.batch.DeleteRange([]byte{hashPrefix}, generationKey(before), nil)
}

// Hashes visits what was passed to AddHash, oldest generation first.
func (v *View) Hashes(visit func(generation, hash uint64, holder []byte) error) error {
	const size = 1 + 8 + 8
	hashes, err := v.snapshot.Scan([]byte{hashPrefix})
	if err != nil {
		return err
	}
	for more := hashes.First(); more && err == nil; more = hashes.Next() {
		if key := hashes.Key(); len(key) == size {
			err = visit(binary.BigEndian.Uint64(key[1:]), binary.BigEndian.Uint64(key[9:]), hashes.Value())
		}
	}
	return errors.Join(err, hashes.Close())
}
