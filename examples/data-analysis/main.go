// Command data-analysis uploads a 50 MB CSV to a session, and gets a chart and a workbook back in five
// calls, of which one raises an exception and one never ends.
package main

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/brig-sandbox/brig"
	"github.com/brig-sandbox/brig/client"
	"github.com/brig-sandbox/brig/local"
)

// The cells, as a model would send them.
const (
	load = `import pandas as pd
sales = pd.read_csv("销售.csv", dtype={"日期": "category", "城市": "category"})
len(sales), list(sales.columns)`

	report = `import matplotlib.pyplot as plt
totals = sales.groupby("城市", observed=True)["销售额"].sum().sort_values(ascending=False)
totals.to_excel("sales.xlsx")
totals.plot.bar(rot=0, title="各城市销售额")
plt.show()
totals.idxmax()`
)

func main() {
	config := flag.String("config", "config.toml", "configuration `file`, unless BRIG_URL names a daemon")
	out := flag.String("out", ".", "`directory` for sales.png and sales.xlsx")
	flag.Parse()
	runner, err := connect(*config)
	if err == nil {
		err = errors.Join(analyse(context.Background(), runner, *out, os.Stdout), runner.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func connect(config string) (brig.Runner, error) {
	if url := os.Getenv("BRIG_URL"); url != "" {
		return client.New(url)
	}
	return local.New(local.WithConfigFile(config))
}

func analyse(ctx context.Context, runner brig.Runner, out string, progress io.Writer) (err error) {
	session, err := runner.OpenSession(ctx, brig.SessionRequest{
		MinimumIsolation: brig.TierContainer,
		Limits:           brig.Limits{CPU: time.Minute, Wall: 3 * time.Minute, MemoryBytes: 1 << 30},
	})
	if err != nil {
		return err
	}
	defer func() {
		_, closeErr := session.Close(ctx)
		err = errors.Join(err, closeErr)
	}()

	csv, rows := io.Pipe()
	defer csv.Close()
	go func() { rows.CloseWithError(writeSales(rows, 50<<20)) }()
	if err := session.WriteFile(ctx, "销售.csv", csv); err != nil {
		return err
	}
	fmt.Fprintln(progress, "1 uploaded 销售.csv")

	var res *brig.Result
	for i, cell := range []brig.Request{
		{Code: load},
		{Code: `sales["利润"].sum()`},
		{Code: "while True: pass", Limits: brig.Limits{Wall: time.Second}},
		{Code: report, Collect: []string{"sales.xlsx"}},
	} {
		cell.Language = "python"
		if res, err = session.Run(ctx, cell); err != nil {
			return err
		}
		detail := res.Value
		if e := res.Exception; e != nil {
			detail = strings.TrimSuffix(e.Name+": "+e.Message, ": ")
		}
		fmt.Fprintf(progress, "%d %s, fresh %t: %s\n", i+2, res.Status, res.Fresh, detail)
	}
	if len(res.Displays) == 0 || len(res.Files) == 0 {
		return errors.New("there is no report: the sandbox's Python needs pandas, matplotlib and openpyxl")
	}
	return errors.Join(
		os.WriteFile(filepath.Join(out, "sales.png"), res.Displays[0].Bytes, 0o666),
		os.WriteFile(filepath.Join(out, "sales.xlsx"), res.Files[0].Bytes, 0o666),
	)
}

// writeSales makes up the data, with the byte order mark and line ends that Excel writes.
func writeSales(w io.Writer, size int) error {
	cities := []string{"北京", "上海", "广州", "深圳", "成都"}
	random := rand.New(rand.NewPCG(1, 2))
	buffered := bufio.NewWriter(w)
	line := "\uFEFF日期,城市,销售额\r\n"
	for written := 0; written < size; {
		n, err := buffered.WriteString(line)
		if err != nil {
			return err
		}
		city := random.IntN(len(cities))
		line = fmt.Sprintf("2025-%02d-%02d,%s,%d\r\n", 1+random.IntN(12), 1+random.IntN(28), cities[city], random.IntN(1000*(6-city)))
		written += n
	}
	return buffered.Flush()
}
