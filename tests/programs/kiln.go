// Writes cpu.pprof and heap.pprof.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
)

type Kiln struct {
	heat  uint64
	shelf [][]byte
}

func stoke(heat uint64) uint64 { return heat*6364136223846793005 + 1 }

//go:noinline
func (k *Kiln) Fire(rounds int) {
	for i := 0; i < rounds; i++ {
		k.heat = stoke(k.heat)
	}
}

//go:noinline
func (k *Kiln) Stock() {
	k.shelf = append(k.shelf, make([]byte, 1<<20))
}

func main() {
	kiln := &Kiln{}
	cpu, _ := os.Create("cpu.pprof")
	pprof.StartCPUProfile(cpu)
	kiln.Fire(200_000_000)
	pprof.StopCPUProfile()
	for i := 0; i < 32; i++ {
		kiln.Stock()
	}
	runtime.GC()
	heap, _ := os.Create("heap.pprof")
	pprof.WriteHeapProfile(heap)
	runtime.KeepAlive(kiln)
}
