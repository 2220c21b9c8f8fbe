package e2bapi

import (
	"testing"

	"github.com/brig-sandbox/brig/internal/builder/dockerfile"
)

func FuzzAStepNamesNoOtherImage(f *testing.F) {
	for _, kind := range []string{"RUN", "ENV", "USER", "WORKDIR", "COPY"} {
		for _, text := range []string{"plain", "a\nFROM other", "a --from=other", `it's \`, "<<E"} {
			f.Add(kind, text, "b", "")
			f.Add(kind, "a", text, text)
		}
	}
	f.Fuzz(func(t *testing.T, kind, a, b, c string) {
		text, err := recipe{Steps: []step{{Type: kind, Args: []string{a, b, c, ""}, Files: "f"}}}.dockerfile("mine", "me", false)
		if err != nil {
			if a == "plain" && b == "b" && c == "" && kind == "RUN" {
				t.Fatal(err)
			}
			return
		}
		all, _ := dockerfile.Parse(text)
		for i, in := range all {
			if (in.Name == "FROM") != (i == 0) {
				t.Fatalf("%s", text)
			}
			for _, flag := range in.Flags {
				if flag.Name == "from" {
					t.Fatalf("%s", text)
				}
			}
		}
	})
}
