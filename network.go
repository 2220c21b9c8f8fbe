package brig

// A Connection is one that the code made through a network, or tried to make.
type Connection struct {
	Host string `json:"host"`
	// Port is zero where the name itself was refused.
	Port int `json:"port,omitempty"`
	// Bytes went in both directions, and SentBytes of them out of the sandbox. A connection that outlasts
	// a call is listed again, with the bytes that it has carried since.
	Bytes     int64 `json:"bytes"`
	SentBytes int64 `json:"sent_bytes"`
	// Refused names the reason why the connection was not made or was cut, such as "host", "port" or
	// "budget". Later releases may add reasons.
	Refused string `json:"refused,omitempty"`
	// Count is set where the entry stands for more than one. Refusals past what a result can list are
	// counted in an entry with no Host.
	Count int `json:"count,omitempty"`
}

// A Package is a file that the code fetched from the package mirror, or tried to.
type Package struct {
	// Ecosystem is "pypi", "npm", "go", "crates" or "apt".
	Ecosystem string `json:"ecosystem"`
	Name      string `json:"name"`
	Version   string `json:"version,omitempty"`
	// SHA256 covers the file that the code was given.
	SHA256 string `json:"sha256,omitempty"`
	// Refused names the reason why it was given none, such as "package" or "offline".
	Refused string `json:"refused,omitempty"`
}

// NetworkInfo describes a network that a request may name.
type NetworkInfo struct {
	Name string `json:"name"`
	// Allow lists its hosts. The network "packages" has none.
	Allow []string `json:"allow"`
	// Description is the text to give a model.
	Description string `json:"description"`
}
