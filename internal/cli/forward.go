package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/internal/base/fault"
	"github.com/brig-sandbox/brig/internal/cli/terminal"
)

type forwardFlags struct {
	where   runnerFlags
	owner   string
	link    bool
	expires time.Duration
}

func forwardCommand(a *app) *cobra.Command {
	var f forwardFlags
	cmd := &cobra.Command{
		Use: "forward SESSION [LOCAL:]PORT", Short: "Reach a port of a daemon's session from here, or make a link to it", Args: cobra.ExactArgs(2),
		Long: "Listen here, print the address, and carry each connection to PORT in the session until interrupted.\n" +
			"LOCAL is a port, where 0 picks one, or HOST:PORT. By default it is the same port, on 127.0.0.1.",
		Example: "  brig forward $session 5173\n  brig forward $session 15432:5432\n  brig forward --link --expires 10m $session 5173",
		RunE: func(cmd *cobra.Command, args []string) error {
			local, port, ok := parseForward(args[1])
			switch {
			case !ok:
				return misuse(cmd, "%.80q is not PORT, LOCALPORT:PORT or HOST:LOCALPORT:PORT", args[1])
			case f.link && strings.Contains(args[1], ":"):
				return misuse(cmd, "a link listens nowhere here: give only the session's port")
			case cmd.Flags().Changed("expires") && (!f.link || f.expires <= 0):
				return misuse(cmd, "--expires goes with --link, and is above zero")
			case f.where.daemon() == "":
				return misuse(cmd, "the session must be a daemon's: give --url, or set BRIG_URL")
			}
			runner, err := a.runner(&f.where)
			if err != nil {
				return err
			}
			defer runner.Close()
			session, err := runner.Session(cmd.Context(), args[0], f.owner)
			switch {
			case err != nil:
				return err
			case f.link:
				return printLink(cmd.Context(), session, port, f.expires, a.json)
			}
			return forward(cmd.Context(), session, local, port, a.json)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.where.url, "url", "", "the daemon's `URL` (default $BRIG_URL)")
	flags.StringVar(&f.owner, "owner", "", "the `CUSTOMER` whose session it is")
	flags.BoolVar(&f.link, "link", false, "print a URL that lets any browser see the port's HTTP server, and exit")
	flags.DurationVar(&f.expires, "expires", time.Hour, "end the link after `TIME`")
	flags.BoolVar(&a.json, "json", false, "print the address, the link or the error as JSON")
	return cmd
}

// parseForward reads [[HOST:]LOCALPORT:]PORT.
func parseForward(text string) (local string, port int, ok bool) {
	last := strings.LastIndex(text, ":")
	if local = text; last >= 0 {
		local = text[:last]
	}
	if !strings.Contains(local, ":") {
		local = ":" + local
	}
	host, localPort, badLocal := net.SplitHostPort(local)
	_, badLocalPort := strconv.ParseUint(localPort, 10, 16)
	number, badPort := strconv.ParseUint(text[last+1:], 10, 16)
	return net.JoinHostPort(cmp.Or(host, "127.0.0.1"), localPort), int(number), errors.Join(badLocal, badLocalPort, badPort) == nil && number != 0
}

func printLink(ctx context.Context, session brig.Session, port int, lifetime time.Duration, asJSON bool) error {
	link, err := session.Link(ctx, port, lifetime)
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(link)
	}
	_, err = fmt.Println(terminal.Printable(link.URL))
	say("whoever has this link can use port %d until %s", port, minute(link.Expires))
	return err
}

func forward(ctx context.Context, session brig.Session, local string, port int, asJSON bool) error {
	if info, err := session.Info(ctx); err != nil {
		return err
	} else if info.State == brig.Ended {
		return fault.Refuse(brig.ErrNotFound, "session %s has ended", info.ID)
	}
	listener, err := net.Listen("tcp", local)
	if err != nil {
		return fault.Hint(fault.Refuse(brig.ErrInvalidRequest, "%w", err), "name a free port before the session's, or let 0:%d pick one", port)
	}
	defer listener.Close()
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		say("whoever can reach %s can use the session's port, with no token", listener.Addr())
	}
	if asJSON {
		err = printJSON(map[string]string{"address": listener.Addr().String()})
	} else {
		_, err = fmt.Println(listener.Addr())
	}
	if err != nil {
		return err
	}
	if err := client.Forward(ctx, complaining{session}, listener, port); ctx.Err() == nil {
		return err
	}
	return nil
}

// A complaining session says why a connection was closed, where forwarding goes on.
type complaining struct{ brig.Session }

func (c complaining) Dial(ctx context.Context, port int) (net.Conn, error) {
	conn, err := c.Session.Dial(ctx, port)
	if err != nil && ctx.Err() == nil && !errors.Is(err, brig.ErrNotFound) {
		say("%s", fault.From(err).Detail)
	}
	return conn, err
}
