package procfs

import (
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// lastingThread is one of this process's that never ends, and is not its first.
var lastingThread = sync.OnceValue(func() int {
	for found := make(chan int); ; {
		go func() {
			runtime.LockOSThread()
			found <- unix.Gettid()
			select {}
		}()
		if thread := <-found; thread != os.Getpid() {
			return thread
		}
	}
})

// LinkTo makes a name through which other processes can open one of our descriptors. If we are killed
// the name stays, so it goes by a thread too: a later process with our pid must not have its file opened.
func LinkTo(fd int, name string) error {
	return os.Symlink(Self().Path(fmt.Sprintf("task/%d/fd/%d", lastingThread(), fd)), name)
}
