// A server on mcp-go.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"peers/plumbing"
)

func add(_ context.Context, _ mcp.CallToolRequest, terms plumbing.Terms) (*mcp.CallToolResult, error) {
	return mcp.NewToolResultText(fmt.Sprint(terms.A + terms.B)), nil
}

func crash(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return nil, errors.New("the disk is full")
}

func main() {
	tools := server.NewMCPServer("mcpgo", "1.0.0")
	tools.AddTool(mcp.NewTool("add", mcp.WithInputSchema[plumbing.Terms]()), mcp.NewTypedToolHandler(add))
	tools.AddTool(mcp.NewTool("crash"), crash)

	switch os.Args[1] {
	case "stdio":
		server.ServeStdio(tools)
	case "sse":
		plumbing.Serve(server.NewSSEServer(tools))
	default:
		http.Handle("/mcp", server.NewStreamableHTTPServer(tools))
		plumbing.Serve(http.DefaultServeMux)
	}
}
