package fleettest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// LaunchCluster starts three servers with JetStream, and returns when they have chosen a leader.
func LaunchCluster(binary string) (*Fleet, error) {
	// Routes need their ports in advance. On an address of the cluster's own, nobody takes one meanwhile.
	host := fmt.Sprintf("127.%d.%d.%d", 1+rand.N(250), rand.N(250), 1+rand.N(250))
	var listeners []net.Listener
	var routes []string
	for range 3 {
		l, err := net.Listen("tcp", host+":0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		listeners, routes = append(listeners, l), append(routes, fmt.Sprintf("%q", "nats://"+l.Addr().String()))
	}
	for _, l := range listeners {
		l.Close()
	}
	f, err := launch(binary, host, len(routes), func(i int, dir string) string {
		return fmt.Sprintf("%s\nserver_name: s%d\ncluster { name: brig, listen: %q, routes: [%s] }\n",
			JetStream(dir, "4GB"), i, listeners[i].Addr(), strings.Join(routes, ", "))
	})
	if err != nil {
		return nil, err
	}
	for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(50 * time.Millisecond) {
		if err = f.ask(func(ctx context.Context, js jetstream.JetStream) error { _, err := js.AccountInfo(ctx); return err }); err == nil {
			return f, nil
		}
	}
	f.Stop()
	return nil, fmt.Errorf("the cluster chose no leader: %w", err)
}

func (f *Fleet) ask(question func(context.Context, jetstream.JetStream) error) error {
	conn, err := nats.Connect(f.Login("worker"))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return question(ctx, js)
}

// Leader returns the server that takes the writes to the snapshots' records, once that many servers have a current
// copy of every bucket.
func (f *Fleet) Leader(copies int) (leader *Server, err error) {
	err = f.ask(func(ctx context.Context, js jetstream.JetStream) error {
		for _, name := range []string{"KV_brig-keys", "KV_brig-snapshot-locks", "OBJ_brig-snapshot-files", "KV_brig-snapshots"} {
			stream, err := js.Stream(ctx, name)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			var i int
			cluster := stream.CachedInfo().Cluster
			current := slices.DeleteFunc(cluster.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current })
			if _, err := fmt.Sscanf(cluster.Leader, "s%d", &i); err != nil || 1+len(current) < copies {
				return fmt.Errorf("%s has the leader %q and %d other current copies", name, cluster.Leader, len(current))
			}
			leader = f.Servers[i]
		}
		_, err := js.AccountInfo(ctx)
		return err
	})
	return leader, err
}
