package rootfs

import (
	"slices"
	"strings"
)

// opensslSettings is what "openssl req" needs. The host's may hold the PIN of a token.
const opensslSettings = `[req]
distinguished_name = name
x509_extensions = v3_ca
[name]
commonName = Common Name
[v3_req]
basicConstraints = CA:FALSE
[v3_ca]
subjectKeyIdentifier = hash
authorityKeyIdentifier = keyid:always,issuer
basicConstraints = critical,CA:true
`

func always(text string) func(string) string { return func(string) string { return text } }

// mapLines keeps what change returns for each line, unless that is blank.
func mapLines(text string, change func(line string) string) string {
	var out strings.Builder
	for line := range strings.Lines(strings.TrimPrefix(text, "\uFEFF")) {
		if line = change(strings.TrimRight(line, "\r\n")); strings.TrimSpace(line) != "" {
			out.WriteString(line)
			out.WriteByte('\n')
		}
	}
	return out.String()
}

// withoutComments also closes up columns, so that the table takes fewer pages.
func withoutComments(text string) string {
	return mapLines(text, func(line string) string {
		line, _, _ = strings.Cut(line, "#")
		return strings.Join(slices.AppendSeq(make([]string, 0, 8), strings.FieldsSeq(line)), " ")
	})
}

// withoutSecrets is for files of paths and flags, where a secret would be out of place. It drops comments,
// and any line that has an address or is named like a credential. Free Pascal's directives start with # too.
func withoutSecrets(text string) string {
	suspect := []string{"://", "pass", "pwd=", "secret", "token", "key", "auth", "credential", "proxy", "_pat"}
	directives := []string{"#ifdef", "#ifndef", "#else", "#endif", "#define", "#undef"}
	return mapLines(text, func(line string) string {
		lower := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(line)), "_path", "")
		word, _, _ := strings.Cut(lower, " ")
		if strings.HasPrefix(word, "#") && !slices.Contains(directives, word) ||
			slices.ContainsFunc(suspect, func(s string) bool { return strings.Contains(lower, s) }) {
			return ""
		}
		return line
	})
}

// phpKeys load extensions, or change what a script computes and prints.
var phpKeys = []string{
	"extension", "zend_extension", "extension_dir", "include_path", "memory_limit", "short_open_tag", "precision", "serialize_precision",
	"error_reporting", "display_errors", "display_startup_errors", "log_errors", "variables_order", "zend.assertions", "opcache.jit",
}

func phpSettings(text string) string {
	return mapLines(text, func(line string) string {
		line, _, _ = strings.Cut(line, ";")
		if key, _, ok := strings.Cut(line, "="); ok && slices.Contains(phpKeys, strings.TrimSpace(key)) {
			return line
		}
		return ""
	})
}

// monoLibraries keeps the map from the names of native libraries to their files.
func monoLibraries(text string) string {
	return "<configuration>\n" + mapLines(text, func(line string) string {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "<dll") || strings.HasPrefix(line, "</dll") {
			return line
		}
		return ""
	}) + "</configuration>\n"
}

// monoMachine keeps the sections that name classes, and so none of connections, proxies, keys or applications.
func monoMachine(text string) string {
	element := func(name string) string {
		_, rest, _ := strings.Cut(text, "<"+name+">")
		if inner, _, ok := strings.Cut(rest, "</"+name+">"); ok {
			return "<" + name + ">" + inner + "</" + name + ">\n"
		}
		return ""
	}
	return "<configuration>\n" + element("configSections") + "<system.net>" + element("webRequestModules") + "</system.net>\n" +
		element("mscorlib") + element("strongNames") + "</configuration>\n"
}
