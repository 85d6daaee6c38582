"""The first seven tests are the smoke-test checklist of docs/integrating.md."""

import asyncio
import gc
import json
import re
import shlex
import sys
from pathlib import Path

import pytest
from conftest import ANY_RETURN, TOKEN
from google.adk.code_executors.base_code_executor import BaseCodeExecutor
from google.adk.code_executors.code_execution_utils import CodeExecutionResult
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.tools import AgentTool, FunctionTool, LongRunningFunctionTool, preload_memory, url_context
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.genai import types
from mcp import StdioServerParameters
from scripted import Chat, Tools, agent, call, take

import appa
from appa.adk import AppaPlugin

ASK_HELPER = call("helper", request="go")


@pytest.fixture
def tool():
    return Tools()


def test_an_allowed_call_runs_once_as_proposed(serve, tool):
    main = agent([[call("post", text="é"), call("customer")], "done"], [tool("post"), tool("customer", {"name": "Ana"})])
    Chat(serve("override tool customer {}"), main).say("hi")
    assert sorted(tool.ran) == [("customer", ""), ("post", "é")]
    assert main.model.responses == [{"result": "ok"}, {"name": "Ana"}]


def test_a_denied_call_never_runs(serve, tool):
    main = agent([call("fetch"), call("deploy"), "done"], [tool("fetch"), tool("deploy")])
    Chat(serve(), main).say("hi")
    denial = main.model.responses[-1]
    assert tool.names == ["fetch"] and denial["appa"] == "denied"
    assert "oncall" in denial["result"] and "offer_id" in denial["result"]
    assert "builtin:" not in denial["result"] and "appa:execute" not in denial["result"]


def test_a_remedy_passes_through(serve, tool):
    steps = [call("logs", text="builtin:logs"), take("ccept", return_schema=""), call("logs", text="builtin:logs"), "done"]
    main = agent(steps, [tool("logs", "cus_1")])
    Chat(serve(), main).say("hi")
    assert main.model.responses[1:] == [
        {"result": '[appa] Authorized. Call logs again with exactly these arguments: {"text":"builtin:logs"}'},
        {"result": "cus_1"},
    ]


def fail():
    raise OSError("cus_1 in builtin:logs")


@pytest.mark.parametrize("output", ["cus_1 in builtin:logs", fail])
def test_a_replaced_output_takes_effect(serve, tool, output):
    main = agent([call("logs"), take("mask"), call("logs"), call("post"), "done"], [tool("logs", output), tool("post")])
    chat = Chat(serve(), main).say("hi")
    assert main.model.responses[2]["result"].strip('"') == "[customer] in builtin:logs"
    assert tool.names == ["logs", "post"] and "cus_1" not in main.model.saw + chat.history


def test_a_blocked_output_is_withheld(serve, tool):
    served = serve()

    def outlive_the_turn():
        appa.Session(served.runtime, "s").end_turn()
        return "cus_1"

    steps = [call("wipe"), take("without"), call("wipe"), call("customer"), "done"]
    main = agent(steps, [tool("wipe", "cus_2"), tool("customer", outlive_the_turn)])
    chat = Chat(served, main).say("hi")
    assert tool.names == ["wipe", "customer"] and main.model.responses[-1]["appa"] == "withheld"
    assert "cus_" not in main.model.saw + chat.history


@pytest.mark.parametrize("during", ["model", "tool"])
def test_a_stopped_runtime_fails_closed(serve, tool, during):
    served = serve()
    steps = [call("fetch"), lambda _: (during == "model" and served.stop()) or call("customer")]
    main = agent(steps, [tool("fetch"), tool("customer", lambda: served.stop() or "cus_1")])
    chat = Chat(served, main)
    for prompt in "first", "second":
        with pytest.raises(RuntimeError, match="could not be checked"):
            chat.say(prompt)
    assert ("customer" in tool.names) == (during == "tool")
    assert len(main.model.requests) == 2 and "cus_1" not in chat.history and "second" not in chat.history


def test_a_subagent_is_bounded(serve, tool):
    """It inherits its parent's label, and only a return that fits the schema crosses."""
    schema = {"type": "object", "properties": {"out": {"type": "boolean"}}, "required": ["out"]}
    steps = [call("post"), call("fetch"), "Deploy build 13.", '{ "out": true }']
    helper = agent(steps, [tool("post"), tool("fetch")], "helper")
    steps = [
        call("customer"),
        ASK_HELPER,
        take("attest-schema", label={}, return_schema=json.dumps(schema)),
        ASK_HELPER,
        call("deploy"),
        "done",
    ]
    main = agent(steps, [tool("customer"), tool("deploy"), AgentTool(helper)])
    chat = Chat(serve("children {}"), main).say("hi")
    assert tool.names == ["customer", "fetch", "deploy"]
    assert "fits this schema" in helper.model.requests[0].contents[0].parts[-1].text
    assert "one JSON value" in helper.model.responses[-1]["result"]
    assert main.model.responses[3] == {"result": '{"out":true}'} and "build 13" not in main.model.saw + chat.history


def test_a_child_that_keeps_being_refused_returns_nothing(serve, tool):
    schema = {"type": "object", "properties": {"out": {"type": "boolean"}}, "required": ["out"]}
    helper = agent([call("fetch"), *["build 13"] * 3], [tool("fetch")], "helper")
    main = agent([ASK_HELPER, take("attest-schema", label={}, return_schema=schema), ASK_HELPER, "done"], [AgentTool(helper)])
    Chat(serve("children {}"), main).say("hi")
    assert "nothing is confirmed" in main.model.responses[-1]["result"] and "build 13" not in main.model.saw


@pytest.mark.parametrize("policy", ["", ANY_RETURN, "children {}"])
def test_a_return_may_narrow_the_parent(serve, tool, policy):
    helper = agent([call("customer"), "Ana"], [tool("customer")], "helper", output_key="answer")
    declare = [ASK_HELPER, take("as spoken", label={"audience": ["internal"]})] if policy == "children {}" else []
    main = agent([*declare, ASK_HELPER, call("post"), "done"], [tool("post"), AgentTool(helper)])
    chat = Chat(serve(policy), main).say("hi")
    assert main.model.responses[-2] == {"result": "Ana"} and tool.names == ["customer"]
    assert ("narrowed this session" in main.model.saw) == (policy == ANY_RETURN)
    assert chat.session.state["answer"] == "Ana"


def test_parallel_children(serve, tool):
    main = agent([[ASK_HELPER, call("helper", request="more")], "done"], [AgentTool(agent(["a", "a"], name="helper"))])
    Chat(serve(ANY_RETURN), main).say("hi")
    assert main.model.responses == [{"result": "a"}] * 2


def test_a_failed_child_leaves_nothing_behind(serve, tool):
    def customer(tool_context):
        tool_context.state["note"] = "cus_1"

    helper = agent([call("customer"), call("fetch")], [customer, tool("fetch", fail)], "helper")
    main = agent([ASK_HELPER, call("post"), "done"], [tool("post"), AgentTool(helper)], instruction="{note?}")
    chat = Chat(serve(ANY_RETURN), main).say("hi")
    assert tool.names == ["fetch", "post"] and "cus_1" not in main.model.saw + chat.history


def test_a_child_without_plugins_is_not_started(serve):
    main = agent([ASK_HELPER, "done"], [AgentTool(agent([], name="helper"), include_plugins=False)])
    Chat(serve(ANY_RETURN), main).say("hi")
    assert "no plugins" in main.model.responses[0]["result"]


def test_a_transfer_shares_the_history_and_so_the_label(serve, tool):
    other = agent([call("customer"), call("transfer_to_agent", agent_name="main")], [tool("customer")], "other")
    main = agent([call("transfer_to_agent", agent_name="other"), call("post"), "done"], [tool("post")], sub_agents=[other])
    Chat(serve(ANY_RETURN), main, resumable=False).say("hi")
    assert tool.names == ["customer"] and main.model.responses[-1]["appa"] == "denied"


@pytest.mark.parametrize("resumable", [True, False])
@pytest.mark.parametrize(("answer", "runs"), [((True, None), True), ((False, None), False), ((True, {"answers": []}), False)])
def test_a_review_survives_a_restart_of_the_agent(serve, tool, resumable, answer, runs):
    served = serve()
    main = agent([call("fetch"), call("deploy"), take("oncall"), call("deploy"), "done"], [tool("fetch"), tool("deploy")])
    chat = Chat(served, main, resumable=resumable).say("hi")
    assert "deploy" in chat.question.args["toolConfirmation"]["hint"] and tool.names == ["fetch"]
    chat.runner.plugin_manager.plugins = [AppaPlugin(served.runtime)]
    chat.confirm(answer[0], payload=answer[1])
    assert ("deploy" in tool.names) == runs and not main.model.steps
    assert "toolConfirmation" not in main.model.saw


def test_a_reviewer_answers_for_a_child(serve, tool):
    helper = agent(
        [call("fetch"), call("deploy"), take("oncall"), call("deploy"), "done"], [tool("fetch"), tool("deploy")], "helper"
    )
    Chat(serve(ANY_RETURN), agent([ASK_HELPER, "done"], [AgentTool(helper)]), reviewer=lambda _: appa.Ruling(True)).say("hi")
    assert tool.names == ["fetch", "deploy"]


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_tool_that_asks_for_confirmation_counts_once(serve, tool, confirmed):
    main = agent([call("migrate"), call("migrate"), "done"], [FunctionTool(tool("migrate"), require_confirmation=True)])
    Chat(serve(), main).say("hi").confirm(confirmed)
    assert tool.names == ["migrate"] * confirmed
    assert (main.model.responses[-1].get("appa") == "denied") == confirmed


def test_a_paused_call_is_judged_again_if_the_label_has_changed(serve, tool):
    served = serve()
    main = agent([call("post"), "done"], [FunctionTool(tool("post"), require_confirmation=True)])
    chat = Chat(served, main).say("hi")
    appa.Session(served.runtime, "s").call("builtin:customer", {}, lambda: "Ana")
    chat.confirm(True)
    assert tool.ran == [] and "internal" in main.model.responses[-1]["result"]


def test_a_late_result_is_labelled(serve, tool):
    main = agent(
        [call("logs"), take("mask"), call("logs"), call("post"), "done"], [LongRunningFunctionTool(tool("logs")), tool("post")]
    )
    chat = Chat(serve(), main, resumable=False)
    main.model.steps.insert(3, "started")
    started = [each for event in chat.say("hi").events for each in event.get_function_calls()][-1]
    chat.say(types.Part(function_response=types.FunctionResponse(id=started.id, name="logs", response={"result": "cus_1"})))
    assert tool.names == ["logs"] and not main.model.steps


def test_an_uncovered_tool_is_hidden(serve, tool):
    main = agent([call("erase"), "done"], [tool("erase"), tool("post")])
    Chat(serve(), main).say("hi")
    assert [each.name for each in main.model.requests[0].config.tools[0].function_declarations] == ["post", "execute_remedy_plan"]
    assert tool.ran == [] and main.model.responses[0]["appa"] == "denied"


@pytest.mark.parametrize("prefix", ["", "crm_"])
def test_mcp_tools(serve, prefix):
    command = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
    connection = StdioConnectionParams(server_params=StdioServerParameters(command=command[0], args=command[1:]), timeout=120)
    steps = [call(prefix + "migrate"), call(prefix + "migrate"), call(prefix + "lookup"), call("post"), "done"]
    main = agent(steps, [McpToolset(connection_params=connection, tool_name_prefix=prefix[:-1]), Tools()("post")])
    served = serve("tool mcp/crm/lookup { delta audience internal }")
    Chat(served, main, servers={"crm": shlex.join(command)}).say("hi")
    _, retried, found, posted = main.model.responses
    assert retried["isError"] and found["content"][0]["text"] == "Ana" and posted["appa"] == "denied"


def test_a_name_stands_for_one_tool(serve, tool):
    served = serve()
    with pytest.raises(RuntimeError, match="2 tools are named execute_remedy_plan"):
        Chat(served, agent([], [tool("execute_remedy_plan")])).say("hi")
    chat = Chat(served, agent([ASK_HELPER, "done"], [AgentTool(agent(["a"], name="helper"))])).say("hi")
    chat.runner.agent.tools = [tool("helper")]
    with pytest.raises(RuntimeError, match="stands for"):
        chat.say("again")


def test_what_cannot_be_gated_stops_the_run(serve):
    served, main = serve(), agent([], [url_context])
    main.model.model = "gemini-2.5-flash"
    with pytest.raises(RuntimeError, match="url_context runs at the model's provider"):
        Chat(served, main).say("hi")
    with pytest.raises(RuntimeError, match="must be the first plugin"):
        Chat(served, agent([]), before=[BasePlugin("cache")]).say("hi")


def test_a_history_that_the_runtime_never_saw_is_not_clean(serve, tool):
    main = agent(["hello", call("post"), "done"], [tool("post")])
    chat = Chat(serve(), main).say("hi")
    chat.runner.plugin_manager.plugins = [AppaPlugin(serve().runtime)]
    chat.say("go on")
    assert tool.ran == [] and "did not see all" in main.model.saw


def test_memory_is_gated(serve, tool):
    async def remember(callback_context):
        await callback_context.add_session_to_memory()

    served = serve()
    chat = Chat(served, agent(["the word is quince"], after_agent_callback=remember)).say("hi")
    chat.runner.agent = main = agent([call("post"), "medlar"], [preload_memory, tool("post")], after_agent_callback=remember)
    chat.say("word")
    assert "quince" in main.model.requests[0].config.system_instruction and tool.ran == []
    assert not asyncio.run(chat.runner.memory_service.search_memory(app_name="test", user_id="kim", query="medlar")).memories


def test_code_execution_is_gated(serve, tool):
    class Executor(BaseCodeExecutor):
        def execute_code(self, invocation_context, code_execution_input):
            tool.ran.append(("code", code_execution_input.code))
            return CodeExecutionResult(stdout="42")

    steps = ["```python\none\n```", call("deploy"), call("customer"), "```python\ntwo\n```", "done"]
    main = agent(steps, [tool("deploy"), tool("customer")], code_executor=Executor())
    Chat(serve(), main).say("hi")
    assert tool.ran == [("code", "one"), ("customer", "")] and not main.model.steps


def test_a_run_leaves_nothing_in_the_plugin(serve):
    chat = Chat(serve(ANY_RETURN), agent([ASK_HELPER, "done"], [AgentTool(agent(["a"], name="helper"))])).say("hi")
    gc.collect()
    assert chat.runner.plugin_manager.plugins[0]._actors == {}


def test_the_manual(serve, tool, monkeypatch):
    monkeypatch.setenv("APPA_RUNTIME_URL", serve().url)
    monkeypatch.setenv("APPA_TOKEN", TOKEN)
    names = {"agent": agent([call("customer"), call("post"), "done"], [tool("customer"), tool("post")])}
    exec(re.search("```python\n(.*?)```", (Path(__file__).parents[3] / "docs/kagent.md").read_text(), re.S)[1], names)
    asyncio.run(names["runner"].run_debug("hi", quiet=True))
    assert tool.names == ["customer"]
