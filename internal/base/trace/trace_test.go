package trace

import (
	"regexp"
	"strings"
	"testing"
)

const example = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"

func FuzzParse(f *testing.F) {
	form := regexp.MustCompile(`^(?s)([0-9a-f]{2})-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}(-.*)?$`)
	for _, seed := range []string{
		example, example + "-more", "01" + example[2:] + "-more", "01" + example[2:] + "more", "ff" + example[2:], strings.ToUpper(example), example[1:], "",
		"00-" + strings.Repeat("0", 32) + example[35:], example[:36] + strings.Repeat("0", 16) + "-01", example + "\n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, m := "", form.FindStringSubmatch(text)
		if m != nil && m[1] != "ff" && (m[1] != "00" || m[4] == "") && strings.Trim(m[2], "0") != "" && strings.Trim(m[3], "0") != "" {
			want = text[:len(example)]
		}
		if got, twice := Parse([]string{text}), Parse([]string{text, text}); string(got) != want || twice != "" {
			t.Errorf("got %q, and %q for two; want %q", got, twice, want)
		}
	})
}
