package adapter

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/google/go-dap"

	"gpudbg/internal/base/terminal"
	"gpudbg/internal/debug/shell"
	"gpudbg/internal/store/safefile"
)

// wire numbers and writes messages, for any goroutine.
type wire struct {
	mu  sync.Mutex
	out io.Writer
	seq int
	err error
}

// The library has a type for each response and event, which differ only in their bodies.
type (
	response struct {
		dap.Response
		Body any `json:"body,omitempty"`
	}
	event struct {
		dap.Event
		Body any `json:"body,omitempty"`
	}
)

func (w *wire) send(header *dap.ProtocolMessage, kind string, message dap.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.seq++
	if header.Seq, header.Type = w.seq, kind; w.err == nil {
		w.err = dap.WriteProtocolMessage(w.out, message)
	}
}

// failure returns why the editor can no longer be talked to, if so.
func (w *wire) failure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

func (w *wire) respond(to *dap.Request, body any, err error) {
	r := &response{dap.Response{RequestSeq: to.Seq, Command: to.Command, Success: err == nil}, body}
	if err != nil {
		r.Message = terminal.CleanLines(err.Error())
		// The text is a variable, as braces in the format would be taken for some.
		asked := slices.Contains([]string{"launch", "attach", "configurationDone", "continue", "next", "stepIn", "stepOut", "setVariable"}, to.Command)
		r.Body = dap.ErrorResponseBody{Error: &dap.ErrorMessage{Id: 1, Format: "{text}", Variables: map[string]string{"text": r.Message}, ShowUser: asked}}
	}
	w.send(&r.ProtocolMessage, "response", r)
}

func (w *wire) emit(name string, body any) {
	e := &event{dap.Event{Event: name}, body}
	w.send(&e.ProtocolMessage, "event", e)
}

func (w *wire) print(line shell.Line) {
	w.emit("output", dap.OutputEventBody{Category: "console", Output: line.String() + "\n"})
}

func (w *wire) complain(text string) {
	w.emit("output", dap.OutputEventBody{Category: "stderr", Output: terminal.CleanLines(text) + "\n"})
}

// maxMessage is the library's limit on a message's content, with room for the header, to which it sets none.
const maxMessage = 4<<20 + 1<<16

// read passes on requests until the input ends or is no longer the protocol. It answers those that cannot be understood.
func (w *wire) read(in io.Reader, quit <-chan struct{}) <-chan dap.RequestMessage {
	requests, limited := make(chan dap.RequestMessage), &io.LimitedReader{R: in}
	go func() {
		defer close(requests)
		for reader := bufio.NewReader(limited); ; {
			limited.N = maxMessage
			var head dap.Request
			content, err := dap.ReadBaseMessage(reader)
			if err == nil {
				err = json.Unmarshal(content, &head)
			}
			if err != nil {
				w.mu.Lock()
				defer w.mu.Unlock()
				if !errors.Is(err, io.EOF) || limited.N == 0 {
					w.err = fmt.Errorf("the input is not the Debug Adapter Protocol, or has a message over 4 MiB: %w", err)
				}
				return
			}
			if head.Type != "request" {
				continue
			}
			message, err := dap.DecodeProtocolMessage(content)
			if request, ok := message.(dap.RequestMessage); ok && err == nil {
				select {
				case requests <- request:
				case <-quit:
					return
				}
			} else {
				w.respond(&head, nil, cmp.Or(err, errors.New("this is no request")))
			}
		}
	}()
	return requests
}

// follower sends what is added to a file. A pipe would kill a program that prints after we have left it.
type follower struct {
	*wire
	file   *os.File
	offset int64
}

func newFollower(w *wire) (*follower, error) {
	file, err := safefile.Scratch("")
	return &follower{wire: w, file: file}, err
}

func (f *follower) forward() {
	info, err := f.file.Stat()
	for err == nil && f.offset < info.Size() {
		chunk := make([]byte, min(info.Size()-f.offset, 64<<10))
		var n int
		n, err = f.file.ReadAt(chunk, f.offset)
		for last := n - 1; last >= max(n-utf8.UTFMax+1, 0); last-- {
			if utf8.RuneStart(chunk[last]) && !utf8.FullRune(chunk[last:n]) {
				n = last // the rest of the character is yet to come
			}
		}
		if f.offset += int64(n); n == 0 {
			return
		}
		f.emit("output", dap.OutputEventBody{Category: "stdout", Output: string(chunk[:n])})
	}
}
