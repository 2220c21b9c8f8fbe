package jsengine

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
	"unicode/utf8"
)

// encodeUTF8 replaces the halves of surrogate pairs, which QuickJS hands over as three bytes each.
func encodeUTF8(text string) []byte {
	data := []byte(text)
	if !utf8.Valid(data) {
		for i := 0; i+2 < len(data); i++ {
			if data[i] == 0xED && data[i+1] >= 0xA0 {
				copy(data[i:], "\uFFFD")
			}
		}
	}
	return data
}

// toBytes is as forgiving as Node's Buffer.from.
func toBytes(text, encoding string) (data []byte) {
	switch encoding {
	case "hex":
		data, _ = hex.DecodeString(text)
	case "base64", "base64url":
		text, _, _ = strings.Cut(text, "=")
		data, _ = base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/", " ", "", "\t", "").Replace(text))
	case "latin1":
		for _, r := range text {
			data = append(data, byte(r))
		}
	default:
		data = encodeUTF8(text)
	}
	return data
}

func toText(data []byte, encoding string) string {
	var text strings.Builder
	switch {
	case encoding == "hex":
		return hex.EncodeToString(data)
	case encoding == "base64":
		return base64.StdEncoding.EncodeToString(data)
	case encoding == "base64url":
		return base64.RawURLEncoding.EncodeToString(data)
	case encoding == "latin1":
		for _, b := range data {
			text.WriteRune(rune(b))
		}
	case utf8.Valid(data):
		return string(data)
	default:
		for _, r := range string(data) {
			text.WriteRune(r)
		}
	}
	return text.String()
}
