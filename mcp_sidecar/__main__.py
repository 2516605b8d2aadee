from mcp_sidecar.cli.main import main

main()
