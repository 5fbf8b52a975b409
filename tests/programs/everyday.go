// Uses what Go does with signals: preemption, a nil pointer, a subscription to all, and a child.
package main

// #include <stdlib.h>
import "C"

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

func main() {
	signals := make(chan os.Signal, 100000)
	signal.Notify(signals)
	sums := make(chan int)
	for worker := 0; worker < 8; worker++ {
		go func() {
			var missing *int
			sum := 0
			defer func() { recover(); sums <- sum }()
			for i := 0; i < 40000000; i++ {
				sum += i % 7
			}
			runtime.GC()
			sum += int(C.abs(-1))
			sum += *missing
		}()
	}
	for worker := 0; worker < 8; worker++ {
		fmt.Println(<-sums)
	}
	for len(signals) > 0 {
		if got := <-signals; got != syscall.SIGURG {
			fmt.Println(got)
		}
	}
	fmt.Println(exec.Command("sh", "-c", "exit 2").Run())
	os.Exit(3)
}
