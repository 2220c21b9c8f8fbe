//go:build !linux

package main

var linuxScenarios []scenario
