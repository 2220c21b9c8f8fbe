package brig

// A Call is one request that the code made to a grant.
type Call struct {
	Grant  string `json:"grant"`
	Method string `json:"method"`
	// Route is the grant's route that matched; it is empty when none did.
	Route string `json:"route,omitempty"`
	// Status is the HTTP status that the code was given.
	Status int `json:"status"`
	// Refused says why the broker did not pass the call, or its reply, on.
	Refused string `json:"refused,omitempty"`
}

// GrantInfo describes a grant without its address or credential.
type GrantInfo struct {
	Name   string   `json:"name"`
	Routes []string `json:"routes"`
	// Description is the text to give a model.
	Description string `json:"description"`
}
