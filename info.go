package brig

// Info says what a Runner offers to its caller.
type Info struct {
	Version string `json:"version"`
	// MinimumIsolation is the operator's floor, which applies beside each request's own.
	MinimumIsolation Tier `json:"min_tier"`
	// Providers are those that passed their probe, in the order in which they are tried.
	Providers []ProviderInfo `json:"providers"`
	// Languages are those that at least one provider can run.
	Languages []string      `json:"languages"`
	Grants    []GrantInfo   `json:"grants"`
	Networks  []NetworkInfo `json:"networks"`
	Images    []ImageInfo   `json:"images"`
	// Packages names, by language, the notable packages in the first provider's own root.
	Packages map[string][]string `json:"packages,omitempty"`
	Defaults Limits              `json:"default_limits"`
	Ceilings Limits              `json:"max_limits"`
	// PublicKey holds, as PEM, each key that verifies this Runner's receipts; the current one is first.
	PublicKey string `json:"public_key"`
	// Checkpoints has the last signed checkpoint of the log of receipts, if there is one; in a fleet, of each worker's.
	// Keep them out of the host's reach, for "brig verify --checkpoint".
	Checkpoints []string `json:"checkpoints,omitempty"`
}

// ProviderInfo is what a real run established about a provider.
type ProviderInfo struct {
	Name string `json:"name"`
	Tier Tier   `json:"tier"`
	// Evidence lists the observations that the tier rests on.
	Evidence  map[string]string     `json:"evidence"`
	Enforced  map[Limit]Enforcement `json:"enforced"`
	Languages []string              `json:"languages"`
	// Images and Writable say that it takes those fields of a request.
	Images   bool `json:"images,omitempty"`
	Writable bool `json:"writable,omitempty"`
	// Keeps is the most that its sessions' snapshots hold.
	Keeps Kept `json:"keeps,omitempty"`
}

// ImageInfo describes an image that a request may name.
type ImageInfo struct {
	Name   string `json:"name"`
	Digest string `json:"digest"`
	// Packages is as in Info.
	Packages map[string][]string `json:"packages,omitempty"`
}
