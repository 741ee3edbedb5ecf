package main

import (
	"fmt"
	"reflect"
	"time"
)

const patience = 60 * time.Second

func expect(holds bool, format string, values ...any) {
	if !holds {
		panic(fmt.Sprintf(format, values...))
	}
}

func equal[T any](expected, actual T) {
	expect(reflect.DeepEqual(expected, actual), "expected %v, got %v", expected, actual)
}

func check(err error) {
	expect(err == nil, "%v", err)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// eventually probes until the outcome is the expected one.
func eventually[T any](expected T, probe func() T) {
	deadline := time.Now().Add(patience)
	actual := probe()
	for !reflect.DeepEqual(expected, actual) && time.Now().Before(deadline) {
		time.Sleep(100 * time.Millisecond)
		actual = probe()
	}
	equal(expected, actual)
}
