//go:build manual

package cli

import (
	"os"

	"github.com/spf13/cobra"

	"gpudbg/internal/dev/manual"
)

// Built with this tag, a program only writes its manual, into the folder that its argument names.
func init() {
	execute = func(root *cobra.Command) (*cobra.Command, error) { return root, manual.Write(root, os.Args[1]) }
}
