// Package integration has only tests: the tool-loop adapters through the real
// SDKs, Temporal on a real server, and one refund through every surface. They share
// a package so that the SDKs are linked once.
package integration
