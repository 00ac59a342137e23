"""Times every MCP tool from a client of `backscroll mcp`."""

from typing import Any

from mcp import Client, StdioServerParameters

from benchmarks.speed.harness import BenchmarkHome
from benchmarks.speed.interfaces.timing import InterfaceWorkload, OperationTimer
from tests.bot.process import BACKSCROLL_EXECUTABLE


async def time_mcp_tools(home: BenchmarkHome, workload: InterfaceWorkload, timer: OperationTimer) -> None:
    """Call every MCP tool once per question of `workload`, recording the durations in `timer`."""
    server = StdioServerParameters(
        command=BACKSCROLL_EXECUTABLE, args=["mcp", f"--chat={workload.title}"], env=home.environment
    )
    async with Client(server) as client:

        async def time_tool(tool: str, **arguments: object) -> Any:
            """Time one call of `tool` and return its structured result, or {} if it failed."""
            with timer.measure(f"MCP {tool}"):
                result = await client.call_tool(tool, arguments)
                assert not result.is_error, result.content
                return result.structured_content
            return {}

        for question in workload.questions:
            await time_tool("list_chats")
            await time_tool("ask", question=question)
            passages = (await time_tool("search", words=workload.search_term)).get("passages", [])
            await time_tool(
                "read_thread", thread=next((passage["thread"] for passage in passages if passage["thread"]), 0)
            )
