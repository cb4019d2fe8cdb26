"""An MCP server over stdio, for the recipe."""

import asyncio

from mcp.server import MCPServer

server = MCPServer("weather")


@server.tool()
async def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    if city == "Atlantis":
        raise ValueError("no station there")
    if city == "Thule":
        await asyncio.Event().wait()  # its station never answers
    return f"17 degrees in {city}"


server.run()
