"""The web app, the HTTP API and the MCP server."""
