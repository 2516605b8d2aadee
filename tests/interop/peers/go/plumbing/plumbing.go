// Package plumbing holds what the Go peers share. See ../../README.md.
package plumbing

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
)

// Terms are the arguments of the tool `add`.
type Terms struct {
	A int `json:"a"`
	B int `json:"b"`
}

// NameSchema is what the tool `ask` asks for.
var NameSchema = map[string]any{
	"type":       "object",
	"properties": map[string]any{"name": map[string]any{"type": "string"}},
	"required":   []string{"name"},
}

// Serve listens on the address in the second argument, or else on a free loopback port.
func Serve(handler http.Handler) {
	address := "127.0.0.1:0"
	if len(os.Args) > 2 {
		address = os.Args[2]
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Fprintf(os.Stderr, "Serving http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, handler))
}
