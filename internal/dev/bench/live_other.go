//go:build !linux

package main

import "errors"

func benchLive(*bench) error { return errors.New("live processes need Linux") }

var benchStacks, benchLibraries = benchLive, benchLive
