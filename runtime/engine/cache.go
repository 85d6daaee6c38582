package engine

import (
	"context"
	"hash/maphash"
	"strings"
	"sync"

	"github.com/appa-lang/appa/runtime/store"
	"github.com/appa-lang/appa/vm/plan"
	"github.com/appa-lang/appa/vm/trajectory"
)

const (
	shardCount          = 64
	usualCachedFamilies = 16384
	evictionSample      = 8
)

// cache holds at most one live slot for each root id.
type cache struct {
	seed   maphash.Seed
	shards [shardCount]shard
}

type shard struct {
	mu    sync.Mutex
	slots map[string]*slot
	room  int
	clock uint64
}

// slot is a family in memory. The shard's lock guards used, and mu all else.
type slot struct {
	mu     sync.Mutex
	shard  *shard
	used   uint64
	family trajectory.Family
	policy *plan.Policy // nil until the family has opened
	// alias is the family that this id stands for, if it is not its own.
	alias           string
	loaded, evicted bool
	// contested says that another runtime has lately served the family, so that it pays to look before deciding.
	contested bool
	// failure is why the slot was forgotten, if the store is to blame.
	failure error
}

func (c *cache) init(families int) {
	c.seed = maphash.MakeSeed()
	for i := range c.shards {
		c.shards[i].slots, c.shards[i].room = map[string]*slot{}, max(families/shardCount, 1)
	}
}

// lock returns the slot of an id, locked.
func (c *cache) lock(id string) (*slot, error) {
	sh := &c.shards[maphash.String(c.seed, id)%shardCount]
	for {
		sh.mu.Lock()
		s := sh.slots[id]
		if s == nil {
			if len(sh.slots) >= sh.room {
				sh.evict()
			}
			s = &slot{shard: sh, family: trajectory.Family{ID: strings.Clone(id)}}
			sh.slots[s.family.ID] = s
		}
		sh.clock++
		s.used = sh.clock
		sh.mu.Unlock()
		if s.mu.Lock(); !s.evicted {
			return s, nil
		}
		failure := s.failure
		if s.mu.Unlock(); failure != nil {
			return nil, failure
		}
	}
}

// evict drops the least recently used of a few slots, unless it is in use.
func (sh *shard) evict() {
	for tries := 0; tries < evictionSample && len(sh.slots) >= sh.room; tries++ {
		var oldest *slot
		var oldestID string
		sampled := 0
		for id, s := range sh.slots {
			if oldest == nil || s.used < oldest.used {
				oldest, oldestID = s, id
			}
			if sampled++; sampled == evictionSample {
				break
			}
		}
		if oldest.mu.TryLock() {
			oldest.evicted = true
			delete(sh.slots, oldestID)
			oldest.mu.Unlock()
		}
	}
}

// forget drops a locked slot whose state may not be the store's.
func (s *slot) forget() {
	if !s.evicted {
		s.evicted = true
		s.shard.mu.Lock()
		delete(s.shard.slots, s.family.ID)
		s.shard.mu.Unlock()
	}
}

// fail forgets a locked slot, and passes the store's error on to the events that wait for it.
// Each would otherwise take its turn to wait for a store that does not answer.
func (s *slot) fail(ctx context.Context, err error) error {
	if s.forget(); ctx.Err() == nil {
		s.failure = err
	}
	return err
}

// unlock keeps no slot for an id that is unknown: it may yet become an alias, or open elsewhere.
func (s *slot) unlock() {
	if s.family.Seq == 0 && s.alias == "" {
		s.forget()
	}
	s.mu.Unlock()
}

func (c *cache) all(yield func(*slot) bool) {
	var slots []*slot
	for i := range c.shards {
		sh := &c.shards[i]
		sh.mu.Lock()
		for _, s := range sh.slots {
			slots = append(slots, s)
		}
		sh.mu.Unlock()
	}
	for _, s := range slots {
		if !yield(s) {
			return
		}
	}
}

// acquire returns the family that a root id stands for, locked. Its Seq is 0 if it is unknown.
// With fresh, it also has what other runtimes have added; a commit checks that by itself.
func (e *Engine) acquire(ctx context.Context, id string, fresh bool) (*slot, error) {
	s, err := e.families.lock(id)
	if err != nil {
		return nil, err
	}
	if !s.loaded {
		err = e.load(ctx, s)
	} else if s.alias == "" && (fresh || s.contested) && e.config.Store.Shared() {
		err = e.catchUp(ctx, s)
	}
	if err != nil {
		defer s.unlock()
		return nil, s.fail(ctx, err)
	}
	if alias := s.alias; alias != "" {
		s.unlock()
		return e.acquire(ctx, alias, fresh)
	}
	return s, nil
}

func (e *Engine) load(ctx context.Context, s *slot) (err error) {
	if err = LoadFamily(ctx, e.config.Store, &s.family); err != nil {
		return err
	}
	if s.loaded = true; s.family.Seq > 0 {
		s.policy, err = e.policyOf(ctx, s.family.Policy())
		return err
	}
	alias, err := e.config.Store.Record(ctx, []byte(trajectory.AliasKey(s.family.ID)))
	s.alias = string(alias)
	return err
}

// LoadFamily fills an empty family, which has only its ID, from its stored state.
func LoadFamily(ctx context.Context, s store.Store, f *trajectory.Family) (err error) {
	f.Seq, err = s.Load(ctx, f.ID, func(key, value []byte) error {
		if err := f.SetRow(key, value); err != nil {
			return &refusal{"untrusted_log", err}
		}
		return nil
	})
	return err
}

// catchUp folds in the entries that other runtimes have appended.
func (e *Engine) catchUp(ctx context.Context, s *slot) error {
	before := s.family.Seq
	err := e.config.Store.Log(ctx, s.family.ID, before, func(seq uint64, data []byte) error {
		entry, err := trajectory.DecodeEntry(data)
		if err == nil {
			err = s.family.Apply(seq, entry)
		}
		if err != nil {
			return &refusal{"untrusted_log", err}
		}
		return nil
	})
	s.contested = s.family.Seq != before
	return err
}
