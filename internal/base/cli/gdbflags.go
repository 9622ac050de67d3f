package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

const takesProgram = "takes-program"

// TakesProgram ends a command's flags at its first argument: the rest is a program's command line.
func TakesProgram(cmd *cobra.Command) {
	cmd.Flags().SetInterspersed(false)
	cmd.Annotations = map[string]string{takesProgram: ""}
}

// AcceptGDBFlags returns a command line with gdb's long flags, such as -ex, given their
// second dash. Values of flags and a program's own arguments stay as they are.
func AcceptGDBFlags(root *cobra.Command, args []string) []string {
	at := slices.IndexFunc(root.Commands(), func(cmd *cobra.Command) bool { return len(args) > 0 && cmd.Name() == args[0] })
	if at < 0 {
		return args
	}
	cmd := root.Commands()[at]
	_, endsEarly := cmd.Annotations[takesProgram]
	args = slices.Clone(args)
	for i := 1; i < len(args) && args[i] != "--"; i++ {
		switch arg := args[i]; {
		case slices.Contains([]string{"-ex", "-batch", "-tui", "-nx", "-quiet", "-pid", "-core"}, arg):
			args[i] = "-" + arg
		case endsEarly && !strings.HasPrefix(arg, "-"):
			return args
		}
		if wantsValue(cmd, args[i]) {
			i++
		}
	}
	return args
}

// wantsValue reports whether arg is a flag whose value is the next argument.
func wantsValue(cmd *cobra.Command, arg string) bool {
	if name, long := strings.CutPrefix(arg, "--"); long {
		flag := cmd.Flags().Lookup(name)
		return flag != nil && flag.NoOptDefVal == ""
	}
	if letters, short := strings.CutPrefix(arg, "-"); short {
		for i := range len(letters) {
			if flag := cmd.Flags().ShorthandLookup(letters[i : i+1]); flag != nil && flag.NoOptDefVal == "" {
				return i == len(letters)-1
			}
		}
	}
	return false
}
