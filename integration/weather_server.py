"""An MCP server over stdio, for the recipe."""

from mcp.server import MCPServer

server = MCPServer("weather")


@server.tool()
def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"17 degrees in {city}"


server.run()
