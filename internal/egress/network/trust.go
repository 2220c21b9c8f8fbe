package network

import (
	"os"
	"sync"
)

// systemAuthorities is the host's bundle, where its system keeps one in a file.
var systemAuthorities = sync.OnceValue(func() string {
	for _, name := range []string{"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"} {
		if text, err := os.ReadFile(name); err == nil {
			return string(text) + "\n"
		}
	}
	return ""
})

// trust has TLS clients trust what the host does. An image has authorities of its own, which stay unless the
// operator has added some.
func (b *Box) trust(env, files map[string]string, onImage bool) {
	const bundle = "/tmp/.brig/authorities.pem"
	if !b.HasHosts() || onImage && b.way.Authorities == "" || systemAuthorities()+b.way.Authorities == "" {
		return
	}
	files[bundle] = systemAuthorities() + b.way.Authorities
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"} {
		env[name] = bundle
	}
}
