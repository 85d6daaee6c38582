"""Starts a declarative agent as `kagent-adk static` does, with the plugin."""

import argparse
import ctypes
import logging
import os
import ssl
import sys
from collections.abc import Mapping
from pathlib import Path

from ..runtime import Runtime

logger = logging.getLogger("appa")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="appa-kagent",
        description="Serves a kagent agent behind an APPA runtime.",
        epilog="It reads APPA_ENABLED, APPA_RUNTIME_URL, APPA_TOKEN, APPA_CA_FILE and APPA_MCP_SERVERS, and kagent's variables.",
    )
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", default=8080, type=int, help="the port to listen on (default: %(default)s)")
    parser.add_argument("--filepath", default="/config", type=Path, help="the folder of config.json and agent-card.json")
    options = parser.parse_args()
    try:
        runtime, servers = _runtime(os.environ), _servers(os.environ.get("APPA_MCP_SERVERS", ""))
        _hide_token()
        _serve(options.host, options.port, options.filepath, runtime, servers)
    except ModuleNotFoundError as error:
        parser.exit(1, f'appa-kagent: {error}; install this package with the extra "kagent"\n')
    except (ValueError, OSError) as error:
        parser.exit(1, f"appa-kagent: {error}\n")


def _hide_token() -> None:
    """Keeps the token from the programs that the model runs, since its holder can approve calls."""
    # /proc shows a process's first environment and its memory to all of its user's, unless it is not dumpable.
    if os.environ.pop("APPA_TOKEN", None) and sys.platform == "linux":
        set_dumpable = 4
        if ctypes.CDLL(None, use_errno=True).prctl(set_dumpable, ctypes.c_ulong(0)) != 0:
            raise OSError(ctypes.get_errno(), "APPA_TOKEN cannot be hidden from other processes")


def _runtime(environment: Mapping[str, str]) -> Runtime | None:
    enabled = environment.get("APPA_ENABLED", "")
    if enabled not in ("true", "false", ""):
        raise ValueError(f"APPA_ENABLED must be true or false, and is {enabled!r}")
    if environment.get("APPA_GUIDE", "") not in ("", "false"):
        raise ValueError("APPA_GUIDE is set, but this runtime gives agents no tools to change its policy")
    if enabled != "true":
        return None
    if not (url := environment.get("APPA_RUNTIME_URL")):
        raise ValueError("APPA_ENABLED is true, so APPA_RUNTIME_URL is required")
    try:
        tls = ssl.create_default_context(cafile=path) if (path := environment.get("APPA_CA_FILE")) else None
    except OSError as error:
        raise ValueError(f"APPA_CA_FILE: {error}") from error
    return Runtime(url, token=environment.get("APPA_TOKEN"), adapter="kagent", tls=tls)


def _servers(text: str) -> dict[str, str]:
    servers: dict[str, str] = {}
    for entry in text.split():
        name, _, url = entry.partition("=")
        if not name or "://" not in url or "," in url or name in servers:
            raise ValueError("APPA_MCP_SERVERS must be NAME=URL entries with spaces between them, and each name once")
        servers[name] = url
    return servers


def _serve(host: str, port: int, folder: Path, runtime: Runtime | None, servers: Mapping[str, str]) -> None:
    # These take seconds to import, which --help and a wrong setting need not wait for.
    import uvicorn
    from a2a.types import AgentCard
    from google.adk.agents.base_agent import BaseAgent
    from google.adk.plugins.base_plugin import BasePlugin
    from kagent.adk import AgentConfig, KAgentApp, cli
    from kagent.adk._config_materialize import materialize_from_env
    from kagent.adk._llm_passthrough_plugin import LLMPassthroughPlugin
    from kagent.core import KAgentConfig, configure_logging, configure_tracing

    from .plugin import KagentPlugin

    configure_logging()
    pod = KAgentConfig()
    materialize_from_env(str(folder))
    config = AgentConfig.model_validate_json((folder / "config.json").read_text("utf-8-sig"))
    card = AgentCard.model_validate_json((folder / "agent-card.json").read_text("utf-8-sig"))
    if config.model.type == "openai" and not config.model.reasoning_effort:
        config.model.reasoning_effort = os.environ.get("APPA_KAGENT_OPENAI_REASONING_EFFORT") or None

    plugins: list[BasePlugin] = []
    if runtime:
        urls = {tool.params.url for tool in config.http_tools or ()} | {tool.params.url for tool in config.sse_tools or ()}
        for name in (name for name, url in servers.items() if url not in urls):
            logger.warning("APPA_MCP_SERVERS gives %s a URL that is not one of this agent's MCP servers", name)
        plugins.append(KagentPlugin(runtime, servers=servers))
    else:
        logger.warning("APPA_ENABLED is not true, so this agent runs UNGATED")
    if tokens := cli.create_sts_integration():
        plugins.append(tokens)
    if config.model.api_key_passthrough:
        plugins.append(LLMPassthroughPlugin())

    def new_agent() -> BaseAgent:
        agent = config.to_agent(pod.name, tokens, cli.propagate_token)
        cli.maybe_add_skills_with_config(agent, config)
        return agent

    app = KAgentApp(
        new_agent, card, pod.url, pod.app_name, plugins=plugins, stream=bool(config.stream), agent_config=config
    ).build()
    configure_tracing(pod.name, pod.namespace, app)
    uvicorn.run(app, host=host, port=port, log_level=cli.uvicorn_log_level)
