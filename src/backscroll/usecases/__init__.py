"""What users can do, written once. Telegram, the web, MCP and the CLI only parse requests and render results."""
