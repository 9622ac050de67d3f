// Package damage holds only tests. They give gpucore, as users get it, dumps that
// are cut, corrupted or absurd, and require a partial answer or one clear error
// within a cap on time and memory. They do not know what the right answer is.
package damage
