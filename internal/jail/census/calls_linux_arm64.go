package census

var olderCalls []maker
