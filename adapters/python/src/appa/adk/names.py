"""Between ADK's tool names and the kagent adapter's spellings."""

import hashlib
import re
import shlex
from collections.abc import Mapping

from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.mcp_tool.mcp_tool import McpTool

from ..runtime import REMEDY_TOOL

# A call's arguments follow these words, and must reach the model as they are.
_ARGUMENTS = re.compile("( again with exactly these arguments: |\nThe arguments are now: )")
_SPELLING = re.compile(r"\b(?:mcp|agent):[\w.-]+/[\w.-]*\w|\bbuiltin:[\w.-]*\w")


class Names:
    def __init__(self, servers: Mapping[str, str]) -> None:
        self._servers = {address: name for name, address in servers.items()}
        self._names: dict[str, str] = {}

    def spell(self, tool: BaseTool, *, agent: bool = False) -> str:
        if agent or isinstance(tool, AgentTool):
            namespace, remote, name = tool.name.partition("__NS__")
            spelling = f"agent:{namespace}/{name}".replace("_", "-") if remote else f"agent:local/{tool.name}"
        elif isinstance(tool, McpTool):
            address = _address(tool)
            server = self._servers.get(address) or "server-" + hashlib.sha256(address.encode()).hexdigest()
            spelling = f"mcp:{server}/{tool.raw_mcp_tool.name}"  # without a toolset's tool_name_prefix
        else:
            spelling = f"builtin:{tool.name}"
        self._names[spelling] = tool.name
        return spelling

    def for_model(self, text: str) -> str:
        """Rewrites the runtime's own text, never an admitted value, to name tools as the model calls them."""
        prose, *rest = _ARGUMENTS.split(text, maxsplit=1)
        prose = _SPELLING.sub(lambda match: self._names.get(match[0], match[0]), prose)
        return prose.replace(f"appa:{REMEDY_TOOL}", REMEDY_TOOL) + "".join(rest)


def _address(tool: McpTool) -> str:
    connection = tool._mcp_session_manager._connection_params
    if url := getattr(connection, "url", None):
        return str(url)
    program = connection.server_params
    return shlex.join([program.command, *program.args])
