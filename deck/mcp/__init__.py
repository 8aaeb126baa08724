"""The agent's surface: an MCP server over stdio. Only this package knows the MCP SDK."""
