"""Write the files in stacks/ by running real agent SDKs against a scripted model on loopback.

From the repository's root, run `python -m tests.traces.data.emit_stacks NAME [FILE]` for each name in STACKS, in an
environment with opentelemetry-sdk, opentelemetry-exporter-otlp-proto-common and the packages in that function's
docstring. FILE tells major versions apart, as in `adk adk_1`. docs/traces.md has the versions.

Each file has two lines, one for each conversation. In both the user asks TURNS, and before each answer the model says
"Let me look." and calls `hours`. The second call fails. Every reply of the model takes 100 + 10 tokens.
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support import offline

TURNS = {"When do you open?": ("Monday", "At nine."), "And on Sunday?": ("Sunday", "I could not find out.")}
SYSTEM = "You work in a shop."
QUIET = {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "TRACELOOP_TELEMETRY": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "DO_NOT_TRACK": "true",
}


class ScriptedModel(BaseHTTPRequestHandler):
    """An OpenAI-compatible server. It asks for the tool once after each question, and then answers."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if not self.path.endswith("/chat/completions"):
            return self.send("application/json", "{}")
        request = json.loads(body)
        for said in request["messages"]:
            if said["role"] == "user" and (asked := [text for text in TURNS if text in str(said["content"])]):
                (day, answer), has_result = TURNS[asked[-1]], False
            has_result = said["role"] == "tool" or (said["role"] != "system" and has_result)
        function = {"name": "hours", "arguments": json.dumps({"day": day})}
        call = {"index": 0, "id": f"call_{day}", "type": "function", "function": function}
        said = {"content": answer} if has_result else {"content": "Let me look.", "tool_calls": [call]}
        message = {"role": "assistant"} | said
        ending = {"index": 0, "finish_reason": "stop" if has_result else "tool_calls"}
        reply = {"id": f"reply_{day}_{has_result}", "created": 1, "model": "small"}
        usage = {"usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}}
        if not request.get("stream"):
            whole = {"object": "chat.completion", "choices": [ending | {"message": message}]}
            return self.send("application/json", json.dumps(reply | usage | whole))
        parts = [{"choices": [{"index": 0, "delta": message}]}, {"choices": [ending | {"delta": {}}]}]
        chunks = [reply | {"object": "chat.completion.chunk"} | part for part in [*parts, usage | {"choices": []}]]
        return self.send("text/event-stream", "".join(f"data: {it}\n\n" for it in [*map(json.dumps, chunks), "[DONE]"]))

    def send(self, kind, text):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def hours(day: str) -> str:
    """The opening hours on a day."""
    if day == "Sunday":
        raise ValueError("No hours for Sunday")
    return "9-17"


def strands(url):
    """strands-agents[openai]"""
    from strands import Agent, tool
    from strands.models.openai import OpenAIModel

    def talk(session):
        model = OpenAIModel(client_args={"base_url": url}, model_id="small")
        agent = Agent(model, tools=[tool(hours)], system_prompt=SYSTEM, trace_attributes={"session.id": session})
        for question in TURNS:
            agent(question)

    return talk


def strands_latest(url):
    """strands-agents[openai], with the newest GenAI conventions"""
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental,gen_ai_tool_definitions"
    return strands(url)


def adk(url):
    """google-adk, litellm"""
    from google.adk.agents import Agent
    from google.adk.models.lite_llm import LiteLlm
    from google.adk.runners import InMemoryRunner
    from google.genai.types import Content, Part

    def report(tool, args, tool_context, error):
        return {"error": str(error)}

    model = LiteLlm("openai/small", api_base=url)
    agent = Agent(name="shop", model=model, instruction=SYSTEM, tools=[hours], on_tool_error_callback=report)
    runner = InMemoryRunner(agent, app_name="shop")

    async def talk(session):
        await runner.session_service.create_session(app_name="shop", user_id="user", session_id=session)
        for question in TURNS:
            message = Content(role="user", parts=[Part(text=question)])
            async for _ in runner.run_async(user_id="user", session_id=session, new_message=message):
                pass

    return lambda session: asyncio.run(talk(session))


def adk_content(url):
    """google-adk, litellm. Version 2 records no text unless it is told to."""
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    return adk(url)


def adk_openinference(url):
    """google-adk, litellm, openinference-instrumentation-google-adk"""
    from openinference.instrumentation.google_adk import GoogleADKInstrumentor

    GoogleADKInstrumentor().instrument()
    return adk(url)


def langgraph(url, **config):
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = ChatOpenAI(model="small", base_url=url).bind_tools([hours])
    steps = StateGraph(MessagesState).set_entry_point("clerk")
    steps.add_node("clerk", lambda state: {"messages": [model.invoke([("system", SYSTEM), *state["messages"]])]})
    steps.add_node("tools", ToolNode([hours], handle_tool_errors=True))
    graph = steps.add_conditional_edges("clerk", tools_condition).add_edge("tools", "clerk").compile(InMemorySaver())

    def talk(session):
        for question in TURNS:
            named = {"configurable": {"thread_id": session}, "metadata": {"langfuse_session_id": session}}
            graph.invoke({"messages": [{"role": "user", "content": question}]}, config | named)

    return talk


def langgraph_openllmetry(url):
    """langgraph, langchain, langchain-openai, opentelemetry-instrumentation-langchain"""
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor

    LangchainInstrumentor().instrument()
    return langgraph(url)


def langgraph_langfuse(url):
    """langgraph, langchain, langchain-openai, langfuse"""
    from langfuse import Langfuse
    from langfuse.langchain import CallbackHandler

    Langfuse(public_key="none", secret_key="none", base_url=url, tracer_provider=trace.get_tracer_provider())
    return langgraph(url, callbacks=[CallbackHandler()])


def langgraph_mlflow(url):
    """langgraph, langchain, langchain-openai, mlflow-tracing, opentelemetry-exporter-otlp-proto-http"""
    os.environ["MLFLOW_TRACKING_URI"] = url
    os.environ["MLFLOW_USE_DEFAULT_TRACER_PROVIDER"] = "false"
    os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{url}/traces"
    os.environ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"] = "http/protobuf"
    import mlflow

    mlflow.langchain.autolog()
    return langgraph(url)


def crewai(url):
    """crewai, openinference-instrumentation-crewai, openinference-instrumentation-openai"""
    from crewai import LLM, Agent, Crew, Task
    from crewai.tools import tool
    from openinference.instrumentation import using_session
    from openinference.instrumentation.crewai import CrewAIInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    CrewAIInstrumentor().instrument()
    OpenAIInstrumentor().instrument()

    def talk(session):
        for question in TURNS:
            model = LLM("small", provider="openai", base_url=url)
            clerk = Agent(role="Clerk", goal="Help", backstory=SYSTEM, llm=model, tools=[tool("hours")(hours)])
            task = Task(description="{question}", expected_output="One sentence.", agent=clerk)
            with using_session(session):
                Crew(agents=[clerk], tasks=[task]).kickoff({"question": question})

    return talk


def vercel(url):
    """None: emit_vercel.cjs names what NODE_PATH must hold."""
    script = Path(__file__).with_name("emit_vercel.cjs")
    return lambda session: json.loads(subprocess.check_output(["node", script, url, session, SYSTEM, *TURNS]))


def remove_local_details(value):
    """Drop stack traces and resources, and shorten the paths in what is left."""
    if isinstance(value, list):
        kept = [item for item in value if not (isinstance(item, dict) and item.get("key") == "exception.stacktrace")]
        return list(map(remove_local_details, kept))
    if isinstance(value, dict):
        return {key: remove_local_details(item) for key, item in value.items() if key != "resource"}
    folders = "|".join(re.escape(str(folder)) for folder in (sys.prefix, sys.base_prefix, Path.cwd(), Path.home()))
    return re.sub(f"({folders})/", "", value) if isinstance(value, str) else value


STACKS = [
    *(strands, strands_latest, adk, adk_content, adk_openinference, crewai, vercel),
    *(langgraph_openllmetry, langgraph_langfuse, langgraph_mlflow),
]

if __name__ == "__main__":
    offline.enforce()
    os.environ.update(QUIET, OPENAI_API_KEY="none")
    server = ThreadingHTTPServer(("127.0.0.1", 0), ScriptedModel)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    spans, tracers = InMemorySpanExporter(), TracerProvider(resource=Resource({}))
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    trace.set_tracer_provider(tracers)
    talk = {stack.__name__: stack for stack in STACKS}[sys.argv[1]](f"http://127.0.0.1:{server.server_port}/v1")
    lines = []
    for session in ("chat-1", "chat-2"):
        spans.clear()
        request = talk(session) or MessageToDict(encode_spans(spans.get_finished_spans()))
        lines.append(json.dumps(remove_local_details(request), separators=(",", ":")) + "\n")
    assert not offline.refused, offline.refused
    (Path(__file__).with_name("stacks") / f"{sys.argv[-1]}.jsonl").write_text("".join(lines))
