package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/brig-sandbox/brig/internal/setup"
	"github.com/brig-sandbox/brig/internal/store/keys"
)

func keyCommand(a *app) *cobra.Command {
	printKeys := func(current func(keys.Store) (*keys.Key, error)) func(*cobra.Command, []string) error {
		return func(*cobra.Command, []string) error {
			s, err := a.settings()
			if err != nil {
				return err
			}
			store := setup.KeyStore(s)
			key, err := current(store)
			if err != nil {
				return err
			}
			all, err := store.PublicPEM(key)
			if err == nil {
				_, err = fmt.Print(all)
			}
			return err
		}
	}
	cmd := &cobra.Command{
		Use: "key", Short: "Print the public key that verifies receipts, as PEM", Args: cobra.NoArgs,
		Long: "Print the public key that verifies receipts, and after it any that were retired. The key is made on first use.",
		RunE: printKeys(keys.Store.Load),
	}
	var revoke bool
	rotate := &cobra.Command{
		Use: "rotate", Short: "Sign with a new key from now on, and print the public keys", Args: cobra.NoArgs,
		Long: "Replace the signing key. A running daemon keeps the old one until it restarts, so pin the new keys first.",
		RunE: printKeys(func(s keys.Store) (*keys.Key, error) { return s.Rotate(revoke) }),
	}
	rotate.Flags().BoolVar(&revoke, "revoke", false, "forget the old public key too, so that nothing it signed verifies")
	cmd.AddCommand(rotate)
	return cmd
}
