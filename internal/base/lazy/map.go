package lazy

import "sync"

// Map holds values that are computed when they are first asked for. It is safe for concurrent use.
type Map[K comparable, V any] struct{ getters sync.Map }

// Get returns the value for a key, which only the first caller computes.
func (m *Map[K, V]) Get(key K, compute func() V) V {
	get, ok := m.getters.Load(key)
	if !ok {
		get, _ = m.getters.LoadOrStore(key, sync.OnceValue(compute))
	}
	return get.(func() V)()
}
