package simulator

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
)

// The bits of what a module's step returns.
const failed, over = 1, 2

// A Module is compiled for this process. Nothing can stop it once it runs, so outside a worker compile
// only brig's own.
type Module struct {
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
	// entry is the export that prepares an instance, if there is one.
	entry string
}

type scenarioKey struct{}

// Compile checks a module against the ABI. Its code stays until the process ends.
func Compile(module []byte) (*Module, error) {
	ctx := context.Background()
	runtime := wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithMemoryLimitPages(maxMemoryBytes>>16).WithDebugInfoEnabled(false))
	compiled, err := runtime.CompileModule(ctx, module)
	if err != nil {
		return nil, fmt.Errorf("it does not compile: %w", err)
	}
	wasi := false
	for _, f := range compiled.ImportedFunctions() {
		if from, name, _ := f.Import(); from == wasiModule {
			wasi = true
		} else if from != "brig" || name != "random" {
			return nil, fmt.Errorf("it imports %.80q, and only brig.random and WASI preview 1 exist: build it for wasip1", from+"."+name)
		}
	}
	for _, name := range []string{"describe", "start", "step", "reason"} {
		f := compiled.ExportedFunctions()[name]
		if f == nil || len(f.ParamTypes()) > 0 || !slices.Equal(f.ResultTypes(), []api.ValueType{api.ValueTypeI32}) {
			return nil, fmt.Errorf("it must export a function %q that takes nothing and returns an i32", name)
		}
	}
	if compiled.ExportedMemories()["memory"] == nil {
		return nil, errors.New(`it must export its memory as "memory"`)
	}
	random := api.GoFunc(func(ctx context.Context, stack []uint64) {
		stack[0] = api.EncodeF64(float64(ctx.Value(scenarioKey{}).(*rand.ChaCha8).Uint64()>>11) / (1 << 53))
	})
	_, err = runtime.NewHostModuleBuilder("brig").NewFunctionBuilder().
		WithGoFunction(random, nil, []api.ValueType{api.ValueTypeF64}).Export("random").Instantiate(ctx)
	if err == nil && wasi {
		err = addWASI(ctx, runtime)
	}
	m := &Module{runtime: runtime, compiled: compiled}
	if exports := compiled.ExportedFunctions(); exports["_initialize"] != nil {
		m.entry = "_initialize"
	} else if wasi && exports["_start"] != nil {
		m.entry = "_start" // a WASI program sets up its library on the way to main
	}
	return m, err
}

// New returns an episode with a memory of its own.
func (m *Module) New() Simulator { return &instance{of: m} }

type instance struct {
	of     *Module
	ctx    context.Context
	module api.Module
	system system
	step   api.Function
	layout Layout
	row    uint32
	state  []float64
	stack  [1]uint64
	// graded is set after the first failure, which alone counts.
	graded bool
}

func (in *instance) Start(key [32]byte) (_ Layout, _ Moment, err error) {
	in.ctx = context.WithValue(context.Background(), scenarioKey{}, rand.NewChaCha8(key))
	in.module, err = in.of.runtime.InstantiateModule(in.ctx, in.of.compiled, in.system.config(key))
	if err == nil && in.of.entry != "" {
		_, err = in.module.ExportedFunction(in.of.entry).Call(in.ctx)
	}
	if err != nil && !errors.Is(err, exit(0)) {
		return Layout{}, Moment{}, fmt.Errorf("it does not start: %s", in.system.explain(err))
	}
	text, err := in.text("describe")
	if err == nil {
		in.layout, err = parseLayout(text)
	}
	if err == nil {
		in.row, err = in.call(in.module.ExportedFunction("start"))
	}
	if err != nil {
		return Layout{}, Moment{}, err
	}
	in.step, in.state = in.module.ExportedFunction("step"), make([]float64, in.layout.stateSize())
	return in.layout, Moment{State: in.state}, in.readState()
}

func (in *instance) Step(actions []float64) (Moment, error) {
	for i, action := range actions {
		in.module.Memory().WriteFloat64Le(in.row+uint32(8*(len(in.state)+i)), action) // readState has checked the bounds
	}
	bits, err := in.call(in.step)
	if err != nil {
		return Moment{}, err
	}
	if bits > failed|over {
		return Moment{}, fmt.Errorf("step returned %d, and only 0 to 3 have a meaning", int32(bits))
	}
	now := Moment{State: in.state, Over: bits&over != 0}
	if bits&failed != 0 && !in.graded {
		in.graded = true
		if now.Failure, err = in.text("reason"); err != nil {
			return Moment{}, err
		}
		now.Failure = cmp.Or(now.Failure, "the simulator gave no reason")
	}
	return now, in.readState()
}

func (in *instance) Close() {
	if in.module != nil {
		in.module.Close(in.ctx)
	}
}

func (in *instance) readState() error {
	row, ok := in.module.Memory().Read(in.row, uint32(8*(len(in.state)+len(in.layout.Actions))))
	if !ok {
		return errors.New("the row that start returned lies outside its memory")
	}
	for i := range in.state {
		in.state[i] = math.Float64frombits(binary.LittleEndian.Uint64(row[8*i:]))
	}
	return in.layout.checkState(in.state)
}

func (in *instance) call(f api.Function) (uint32, error) {
	in.system.stderr = in.system.stderr[:0]
	if err := f.CallWithStack(in.ctx, in.stack[:]); err != nil {
		return 0, fmt.Errorf("%s trapped: %s", f.Definition().ExportNames()[0], in.system.explain(err))
	}
	return api.DecodeU32(in.stack[0]), nil
}

// text calls a function that returns the address of a C string.
func (in *instance) text(name string) (string, error) {
	at, err := in.call(in.module.ExportedFunction(name))
	if err != nil {
		return "", err
	}
	memory := in.module.Memory()
	window, _ := memory.Read(at, min(maxTextBytes, memory.Size()-at))
	text, _, ended := bytes.Cut(window, []byte{0})
	if !ended {
		return "", fmt.Errorf("%s does not return a text that ends with NUL within %d bytes", name, maxTextBytes)
	}
	return strings.ToValidUTF8(string(text), "\uFFFD"), nil
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return strings.TrimSuffix(line, " (recovered by wazero)")
}
