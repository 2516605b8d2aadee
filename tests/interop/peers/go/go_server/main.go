// A server on the official Go SDK. The transport `stateless` is the SDK's only way to serve 2026-07-28 over HTTP.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"peers/plumbing"
)

func text(value any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint(value)}}}
}

func add(_ context.Context, _ *mcp.CallToolRequest, terms plumbing.Terms) (*mcp.CallToolResult, any, error) {
	return text(terms.A + terms.B), nil, nil
}

func crash(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
	return nil, nil, errors.New("the disk is full")
}

func ask(_ context.Context, request *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
	if answer, ok := request.Params.InputResponses["service"].(*mcp.ElicitResult); ok {
		return text(answer.Content["name"]), nil, nil
	}
	question := &mcp.ElicitParams{Message: "Which service?", RequestedSchema: plumbing.NameSchema}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"service": question}}, nil, nil
}

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "go", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "add"}, add)
	mcp.AddTool(server, &mcp.Tool{Name: "crash"}, crash)
	mcp.AddTool(server, &mcp.Tool{Name: "ask"}, ask)
	getServer := func(*http.Request) *mcp.Server { return server }

	switch transport := os.Args[1]; transport {
	case "stdio":
		server.Run(context.Background(), &mcp.StdioTransport{})
	case "sse":
		plumbing.Serve(mcp.NewSSEHandler(getServer, nil))
	default:
		plumbing.Serve(mcp.NewStreamableHTTPHandler(getServer, &mcp.StreamableHTTPOptions{Stateless: transport == "stateless"}))
	}
}
