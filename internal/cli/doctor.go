package cli

import (
	"context"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/base/version"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
	"github.com/brig-sandbox/brig/internal/engine"
	"github.com/brig-sandbox/brig/internal/setup"
)

// A checkup is what brig doctor found, and its JSON.
type checkup struct {
	Version  string    `json:"version"`
	Platform string    `json:"platform"`
	Config   string    `json:"config,omitempty"`
	MinTier  brig.Tier `json:"min_tier"`
	// Tier is the strongest that is ready.
	Tier brig.Tier `json:"tier"`
	// Ready says that a provider which brig run would try is ready, and meets the floor.
	Ready     bool               `json:"ready"`
	Providers []providerState    `json:"providers"`
	Networks  []brig.NetworkInfo `json:"networks"`
	Images    []brig.ImageInfo   `json:"images"`
}

type providerState struct {
	brig.ProviderInfo
	Ready bool `json:"ready"`
	// Selected is false for a provider that the configuration's list leaves out.
	Selected bool   `json:"selected"`
	Problem  string `json:"problem,omitempty"`
	// Fixes would make the provider ready, or stronger.
	Fixes            []string          `json:"fixes,omitempty"`
	MissingLanguages map[string]string `json:"missing_languages,omitempty"`
	// LanguagesTried says that a program ran in each of Languages. Otherwise their toolchains were only found.
	LanguagesTried bool `json:"languages_tried"`
	// Layer says where a writable sandbox keeps its files, and Users who can run code in it.
	Layer           string `json:"writable_layer,omitempty"`
	Users           string `json:"writable_users,omitempty"`
	WritableProblem string `json:"writable_problem,omitempty"`
}

func doctorCommand(a *app) *cobra.Command {
	var where runnerFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show what this machine can run, at which tier, and how to get the rest",
		Long: `Make a real run on each provider, and show its tier, its limits and its languages, or what it lacks.
A paid provider is tried only if the configuration or --provider names it.

It runs a program in each language on the first provider that "brig run" would use, or on each that --provider
names. Another provider's languages are "untried": their toolchains were found, and no more.

The exit code is 0 if "brig run" has a provider that meets the floor, and otherwise 1.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.examine(cmd.Context(), &where)
			if err != nil {
				return err
			}
			if a.json {
				err = printJSON(c)
			} else {
				_, err = fmt.Print(terminal.Printable(c.String()))
			}
			if err == nil && !c.Ready {
				return exitCode(1)
			}
			return err
		},
	}
	where.bindLocal(cmd.Flags())
	cmd.Flags().BoolVar(&a.json, "json", false, "print the findings as JSON")
	return cmd
}

func (a *app) examine(ctx context.Context, where *runnerFlags) (*checkup, error) {
	s, err := a.settings()
	if err != nil {
		return nil, err
	}
	selected := where.providers
	if s.Providers = selected; len(selected) == 0 {
		selected = s.File.Providers
		s.Providers = append(slices.Clone(selected), setup.Auto)
	}
	c := &checkup{Version: version.String(), Platform: runtime.GOOS + "/" + runtime.GOARCH, Config: s.File.Path}
	s.MinTier = where.minTier
	if c.MinTier, err = setup.Floor(s); err != nil {
		return nil, err
	}
	e, err := setup.Engine(s)
	if err != nil {
		return nil, err
	}
	defer e.Close()
	// What brig run remembers is forgotten, so that it cannot disagree with what is found now.
	if dir, err := s.Home.Cache("evidence"); err == nil {
		os.RemoveAll(dir)
	}

	for _, r := range e.Survey(ctx) {
		isSelected := len(selected) == 0 || slices.ContainsFunc(selected, func(name string) bool {
			name = strings.ToLower(strings.TrimSpace(name))
			return name == r.Name || name == setup.Auto
		})
		// Every compiler on every provider could take minutes.
		isUsed := r.Err == nil && isSelected && r.Tier >= c.MinTier && (!c.Ready || len(where.providers) > 0)
		tried := isUsed && e.TryLanguages(ctx, &r)
		p := stateOf(r)
		if p.Selected, p.LanguagesTried = isSelected, tried; p.Writable {
			p.addWritable(ctx, e)
		}
		c.Tier = max(c.Tier, p.Tier)
		c.Ready = c.Ready || p.Ready && p.Selected && p.Tier >= c.MinTier
		c.Providers = append(c.Providers, p)
	}
	info, err := e.Info(ctx)
	if err != nil {
		return nil, err
	}
	c.Networks, c.Images = info.Networks, info.Images
	return c, nil
}

func (p *providerState) addWritable(ctx context.Context, e *engine.Engine) {
	evidence, err := e.SurveyWritable(ctx, p.Name)
	if err != nil {
		e := fault.From(err)
		p.Writable, p.WritableProblem = false, strings.TrimSuffix(e.Detail+"; "+e.Hint, "; ")
		return
	}
	p.Layer, p.Users, p.Fixes = evidence.Facts["layer"], evidence.Facts["user"], slices.Concat(p.Fixes, evidence.Advice)
}

func stateOf(r engine.Report) providerState {
	p := providerState{ProviderInfo: r.ProviderInfo, Ready: r.Err == nil, Fixes: r.Advice, MissingLanguages: map[string]string{}}
	if r.Err != nil {
		e := fault.From(r.Err)
		if p.Problem = e.Detail; e.Hint != "" {
			p.Fixes = []string{e.Hint}
		}
	}
	for name, err := range r.Missing {
		e := fault.From(err)
		p.MissingLanguages[name] = strings.TrimSuffix(e.Detail+"; "+e.Hint, "; ")
	}
	return p
}

func (c *checkup) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "brig %s on %s\n", c.Version, c.Platform)
	if c.Config != "" {
		fmt.Fprintf(&b, "configuration: %s\n", c.Config)
	}
	for _, p := range c.Providers {
		b.WriteString("\n")
		p.write(&b, c.MinTier)
	}
	b.WriteString("\nnetworks, for --network:\n")
	for _, n := range c.Networks {
		fmt.Fprintf(&b, "  %-10s %s\n", n.Name, n.Description)
	}
	b.WriteString("images, for --image:\n")
	for _, image := range c.Images {
		fmt.Fprintf(&b, "  %-10s %s\n", image.Name, image.Digest)
	}
	if len(c.Images) == 0 {
		b.WriteString("  none that a provider here can use; \"brig image\" imports and builds them\n")
	}
	switch {
	case c.Ready:
		fmt.Fprintf(&b, "\nReady. The strongest tier here is %s.\n", c.Tier)
	case c.Tier == brig.TierNone:
		b.WriteString("\nNothing can run: no provider is ready.\n")
	case c.Tier < c.MinTier:
		fmt.Fprintf(&b, "\nNothing can run: the floor is %s and the strongest tier here is %s.\n", c.MinTier, c.Tier)
	default:
		b.WriteString("\nNothing can run: add a provider that is ready, and meets the floor, to `providers` in the configuration.\n")
	}
	return b.String()
}

func (p providerState) write(b *strings.Builder, floor brig.Tier) {
	headline := "not ready"
	if p.Ready {
		headline = "ready, tier " + p.Tier.String()
		if p.Tier < floor {
			headline += ", below the floor"
		}
	}
	if !p.Selected {
		headline += " (not among the configured providers)"
	}
	fmt.Fprintf(b, "%s: %s\n", p.Name, headline)
	row := func(label string, lines ...string) {
		for _, line := range lines {
			if line != "" {
				fmt.Fprintf(b, "  %-10s %s\n", label, strings.ReplaceAll(line, "\n", "\n"+strings.Repeat(" ", 13)))
				label = ""
			}
		}
	}
	row("problem", p.Problem)
	var limits []string
	for _, means := range slices.Compact(slices.Sorted(maps.Values(p.Enforced))) {
		limits = append(limits, describeMeans(means)+": "+limitsHeldBy(p.Enforced, means))
	}
	row("limits", strings.Join(limits, "; "))
	row("evidence", pairs(p.Evidence)...)
	if p.Ready {
		row("images", map[bool]string{true: "yes", false: "no"}[p.Images])
		if p.Writable {
			row("writable", strings.TrimSuffix("yes; layer: "+p.Layer, "; layer: "), strings.TrimSuffix("user: "+p.Users, "user: "))
		} else {
			row("writable", strings.TrimSuffix("no: "+p.WritableProblem, ": "))
		}
		row("snapshots", map[brig.Kept]string{brig.KeptFiles: "keep files", brig.KeptMemory: "keep files and memory", "": "none"}[p.Keeps])
	}
	row(map[bool]string{true: "languages", false: "untried"}[p.LanguagesTried], strings.Join(p.Languages, ", "))
	// No toolchain can be installed at the process tier, so listing them there would only be noise.
	if p.Tier > brig.TierProcess {
		row("missing", pairs(p.MissingLanguages)...)
	}
	row("fix", p.Fixes...)
}

func pairs(m map[string]string) (lines []string) {
	for _, key := range slices.Sorted(maps.Keys(m)) {
		lines = append(lines, key+": "+m[key])
	}
	return lines
}
