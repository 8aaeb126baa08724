"""Creating, checking and analysing plans, for the MCP tools and `deck plan`."""
