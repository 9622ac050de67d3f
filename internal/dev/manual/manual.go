// Package manual turns a program's commands into man pages, shell completions and
// Markdown. It knows no command. The programs link it only when built with the tag
// "manual", which `make manual` does.
//
// cobra/doc is not used because it reads help as Markdown, which garbles aligned
// text, and drops the names of flags' values.
package manual

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Write puts a program's files in dir: NAME.md, and the rest as they go under /usr/share.
func Write(root *cobra.Command, dir string) error {
	root.InitDefaultCompletionCmd()
	root.InitDefaultVersionFlag()
	name := root.Name()
	var bash, zsh, fish bytes.Buffer
	if err := errors.Join(root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true)); err != nil {
		return err
	}
	files := map[string]string{
		name + ".md": markdown(root),
		"share/bash-completion/completions/" + name:         bash.String(),
		"share/zsh/site-functions/_" + name:                 zsh.String(),
		"share/fish/vendor_completions.d/" + name + ".fish": fish.String(),
	}
	for _, cmd := range family(root) {
		files["share/man/man1/"+pageName(cmd)+".1"] = manPage(cmd)
	}
	for name, contents := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(contents), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// children leaves out the shells under cobra's "completion", whose help says how to install what we install.
func children(cmd *cobra.Command) (shown []*cobra.Command) {
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() && !isCompletion(cmd) {
			shown = append(shown, child)
		}
	}
	return shown
}

func isCompletion(cmd *cobra.Command) bool { return cmd.Name() == "completion" }

func family(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, child := range children(cmd) {
		all = append(all, family(child)...)
	}
	return all
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func synopsis(cmd *cobra.Command) string {
	switch {
	case isCompletion(cmd):
		return cmd.CommandPath() + " bash|zsh|fish|powershell"
	case !cmd.Runnable():
		return cmd.CommandPath() + " COMMAND"
	}
	return cmd.UseLine()
}

// paragraph is a part of a command's help. One that is indented is aligned, and must stay so.
type paragraph struct {
	text    string
	aligned bool
}

func description(cmd *cobra.Command) (paragraphs []paragraph) {
	help := cmd.Long
	if help == "" {
		help = cmd.Short + "."
	}
	for text := range strings.SplitSeq(strings.TrimSpace(help), "\n\n") {
		paragraphs = append(paragraphs, paragraph{text, strings.Contains("\n"+text, "\n  ")})
	}
	return paragraphs
}

// option is a flag as help shows it.
type option struct{ names, value, meaning string }

func options(cmd *cobra.Command) (shown []option) {
	add := func(flag *pflag.Flag) {
		if flag.Hidden || flag.Name == "help" {
			return
		}
		o := option{names: "--" + flag.Name}
		if flag.Shorthand != "" {
			o.names = "-" + flag.Shorthand + ", " + o.names
		}
		o.value, o.meaning = pflag.UnquoteUsage(flag)
		switch flag.DefValue {
		case "", "0", "0s", "false", "[]":
		default:
			o.meaning += " (default " + flag.DefValue + ")"
		}
		shown = append(shown, o)
	}
	cmd.LocalFlags().VisitAll(add)
	cmd.InheritedFlags().VisitAll(add)
	return shown
}
