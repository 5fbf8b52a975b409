// Go has .debug_frame alone, compressed, and stacks of its own.
package main

//go:noinline
func mix(value uint64) uint64 {
	for i := 0; i < 100000000; i++ {
		value = (value ^ value>>7) * 0x9e3779b97f4a7c15
	}
	return value
}

func worker(results chan uint64) {
	results <- mix(1)
}

func main() {
	results := make(chan uint64)
	go worker(results)
	println(<-results)
}
