// Command manual writes brig's manual pages to DIR/man and its shell completions to DIR/completions.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/brig-sandbox/brig/internal/cli"
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: manual DIR VERSION")
		os.Exit(2)
	}
	root := cli.Tree()
	root.InitDefaultCompletionCmd()
	if err := write(root, os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func write(root *cobra.Command, dir, version string) error {
	pages, completions := filepath.Join(dir, "man"), filepath.Join(dir, "completions")
	if err := errors.Join(os.MkdirAll(pages, 0o755), os.MkdirAll(completions, 0o755)); err != nil {
		return err
	}
	root.DisableAutoGenTag = true
	toMarkdown(root)
	return errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Source: "brig " + version, Manual: "brig manual"}, pages),
		root.GenBashCompletionFileV2(filepath.Join(completions, "brig"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_brig")),
		root.GenFishCompletionFile(filepath.Join(completions, "brig.fish"), true),
		root.GenPowerShellCompletionFileWithDesc(filepath.Join(completions, "brig.ps1")),
	)
}

var escaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`, "[", `\[`)

// toMarkdown rewrites the help, which is plain text and which the generator reads as Markdown.
func toMarkdown(cmd *cobra.Command) {
	paragraphs := strings.Split(cmd.Long, "\n\n")
	for i, text := range paragraphs {
		if strings.Contains(text, "  ") { // laid out in columns
			paragraphs[i] = "```\n" + text + "\n```"
		} else {
			paragraphs[i] = escaper.Replace(text)
		}
	}
	cmd.Long = strings.Join(paragraphs, "\n\n")
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { f.Usage = escaper.Replace(f.Usage) })
	for _, child := range cmd.Commands() {
		toMarkdown(child)
	}
}
