package brig

// Info says what a Runner offers to its caller.
type Info struct {
	Version string `json:"version"`
	// MinimumIsolation is the operator's floor, which applies beside each request's own.
	MinimumIsolation Tier `json:"min_tier"`
	// Providers are those that passed their probe, in the order in which they are tried.
	Providers []ProviderInfo `json:"providers"`
	// Languages are those that at least one provider can run.
	Languages []string    `json:"languages"`
	Grants    []GrantInfo `json:"grants"`
	Defaults  Limits      `json:"default_limits"`
	Ceilings  Limits      `json:"max_limits"`
	// PublicKey holds, as PEM, each key that verifies this Runner's receipts; the current one is first.
	PublicKey string `json:"public_key"`
}

// ProviderInfo is what a real run established about a provider.
type ProviderInfo struct {
	Name string `json:"name"`
	Tier Tier   `json:"tier"`
	// Evidence lists the observations that the tier rests on.
	Evidence  map[string]string     `json:"evidence"`
	Enforced  map[Limit]Enforcement `json:"enforced"`
	Languages []string              `json:"languages"`
}
