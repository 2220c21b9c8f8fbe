package fleettest

import (
	_ "embed"
	"strconv"
	"strings"
)

// JetStreamConfig is the configuration of NATS that the manual gives for shared snapshots.
//
//go:embed jetstream.conf
var JetStreamConfig string

// JetStream returns that configuration for Launch, with up to size, such as "1GB", stored in dir.
func JetStream(dir, size string) string {
	return strings.NewReplacer(`"/var/lib/nats"`, strconv.Quote(dir), "100GB", size).Replace(JetStreamConfig)
}
