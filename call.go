package brig

// A Call is one request that the code made to a grant.
type Call struct {
	Grant  string `json:"grant"`
	Method string `json:"method"`
	// Route is the grant's route that matched; it is empty when none did.
	Route string `json:"route,omitempty"`
	// Status is the HTTP status that the code was given, or zero if the call was cancelled before that.
	Status int `json:"status"`
	// Refused names the reason why the broker did not pass the call, or all of its reply, on, such as
	// "route" or "timeout". Later releases may add reasons.
	Refused string `json:"refused,omitempty"`
	// Omitted is set on one last entry where a grant refused too many calls to list, and counts the rest.
	Omitted int `json:"omitted,omitempty"`
}

// GrantInfo describes a grant without its address or credential.
type GrantInfo struct {
	Name   string   `json:"name"`
	Routes []string `json:"routes"`
	// Description is the text to give a model.
	Description string `json:"description"`
}
