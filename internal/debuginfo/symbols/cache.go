package symbols

import (
	"bytes"
	"container/list"
	"hash/maphash"
	"sync"
)

const (
	defaultCacheLimit = 128 << 20
	// What is parsed from an object takes up to a few times its size.
	parsedSizeFactor = 4
	// maxAliases bounds the files remembered for one object: each dump may have its own copy.
	maxAliases = 16
)

// Cache keeps parsed code objects for many dumps and goroutines. Equal bytes are
// parsed once, wherever they were found; the least recently used are dropped.
type Cache struct {
	mu          sync.Mutex
	limit, size int64
	seed        maphash.Seed
	recent      list.List // of *cacheEntry, newest first
	byHash      map[uint64]*list.Element
	byFile      map[fileKey]*list.Element
}

type cacheEntry struct {
	*contents
	hash  uint64
	files []fileKey
}

func (e *cacheEntry) cost() int64 { return int64(len(e.file.data)) * parsedSizeFactor }

// fileKey names a part of one version of a file.
type fileKey struct {
	path               string
	modified, fileSize int64
	offset, size       int64
}

// NewCache returns a cache that holds about limit bytes; 0 picks a default.
func NewCache(limit int64) *Cache {
	if limit <= 0 {
		limit = defaultCacheLimit
	}
	return &Cache{limit: limit, seed: maphash.MakeSeed(), byHash: map[uint64]*list.Element{}, byFile: map[fileKey]*list.Element{}}
}

func (c *Cache) lookup(key fileKey) *contents {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.byFile[key]
	if element == nil {
		return nil
	}
	c.recent.MoveToFront(element)
	return element.Value.(*cacheEntry).contents
}

// parse returns the contents of data, and remembers that the file of key, if any, holds them.
func (c *Cache) parse(data []byte, key fileKey) (*contents, error) {
	hash := maphash.Bytes(c.seed, data)
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.byHash[hash]
	if element != nil && !bytes.Equal(element.Value.(*cacheEntry).file.data, data) {
		c.drop(element)
		element = nil
	}
	if element == nil {
		parsed, err := newContents(data) // only the headers; the rest waits until it is used
		if err != nil {
			return nil, err
		}
		entry := &cacheEntry{contents: parsed, hash: hash}
		element = c.recent.PushFront(entry)
		c.byHash[hash] = element
		c.size += entry.cost()
	}
	c.recent.MoveToFront(element)
	entry := element.Value.(*cacheEntry)
	if key.path != "" && c.byFile[key] == nil {
		if len(entry.files) == maxAliases {
			delete(c.byFile, entry.files[0])
			entry.files = entry.files[1:]
		}
		entry.files = append(entry.files, key)
		c.byFile[key] = element
	}
	for c.size > c.limit && c.recent.Len() > 1 {
		c.drop(c.recent.Back())
	}
	return entry.contents, nil
}

func (c *Cache) drop(element *list.Element) {
	entry := c.recent.Remove(element).(*cacheEntry)
	delete(c.byHash, entry.hash)
	for _, key := range entry.files {
		delete(c.byFile, key)
	}
	c.size -= entry.cost()
}
