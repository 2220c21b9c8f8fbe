package main

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

type report struct {
	Version   int       `json:"version"`
	Machine   string    `json:"machine"`
	SpacingMS float64   `json:"spacing_ms"`
	Scenarios []outcome `json:"scenarios"`
}

type outcome struct {
	Name    string   `json:"name"`
	Tables  []*table `json:"tables"`
	Targets []target `json:"targets,omitempty"`
	Notes   []string `json:"notes,omitempty"`
	Error   string   `json:"error,omitempty"`
}

type table struct {
	Title string `json:"title"`
	Unit  string `json:"unit"`
	Rows  []row  `json:"rows"`
}

type row struct {
	Name   string  `json:"name"`
	N      int     `json:"n"`
	Median float64 `json:"median"`
	P99    float64 `json:"p99"`
	// Ratio is the median over the first row's.
	Ratio float64 `json:"ratio"`
}

type target struct {
	What     string  `json:"what"`
	Value    float64 `json:"value"`
	Relation string  `json:"relation"`
	Bound    float64 `json:"bound"`
	Met      bool    `json:"met"`
}

func (o outcome) missed() bool {
	return slices.ContainsFunc(o.Targets, func(t target) bool { return !t.Met })
}

func (o outcome) print(to io.Writer, about string) {
	fmt.Fprintf(to, "\n== %s: %s\n", o.Name, about)
	for _, t := range o.Tables {
		w := tabwriter.NewWriter(to, 0, 0, 3, ' ', 0)
		fmt.Fprintf(w, "%s (%s)\tmedian\tp99\tratio\tn\n", t.Title, t.Unit)
		for _, r := range t.Rows {
			fmt.Fprintf(w, "  %s\t%.3f\t%.3f\t%.2f\t%d\n", r.Name, r.Median, r.P99, r.Ratio, r.N)
		}
		w.Flush()
	}
	for _, note := range o.Notes {
		fmt.Fprintln(to, "note:", note)
	}
	for _, t := range o.Targets {
		verdict := "MISSED"
		if t.Met {
			verdict = "met"
		}
		fmt.Fprintf(to, "%s: %s is %.3g; the target is %s %g\n", verdict, t.What, t.Value, t.Relation, t.Bound)
	}
	if o.Error != "" {
		fmt.Fprintln(to, "FAILED:", o.Error)
	}
}

func thisMachine() string {
	parts := []string{runtime.GOOS + "/" + runtime.GOARCH, fmt.Sprint(runtime.NumCPU(), " cores")}
	cpus, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(cpus)) {
		if key, model, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			parts = append(parts, strings.TrimSpace(model))
			break
		}
	}
	if release, err := os.ReadFile("/proc/sys/kernel/osrelease"); err == nil {
		parts = append(parts, "kernel "+strings.TrimSpace(string(release)))
	}
	return strings.Join(append(parts, runtime.Version(), fmt.Sprint("uid ", os.Getuid())), ", ")
}
