"""Write the OTLP files in this folder with real instrumentation libraries, over a scripted model transport.

Run it as `python emit_otlp.py NAME` for each name in EMITTERS, in an environment with openai, langchain-core,
pydantic-ai-slim, openinference-instrumentation-openai, openinference-instrumentation-langchain,
opentelemetry-instrumentation-openai-v2, opentelemetry-util-genai<0.5 and opentelemetry-exporter-otlp-proto-common.
"""

import json
import os
import sys
from pathlib import Path

import httpx
import openai
from google.protobuf.json_format import MessageToDict
from opentelemetry import _logs, trace
from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import InMemoryLogRecordExporter, SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

QUESTION, ANSWER = "Is it raining in Oslo?", "Yes, it is raining in Oslo."
CONTEXTS = ["Oslo, the capital, is wet in autumn.", "Bergen is wetter."]
TOOL = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}


def reply(request):
    """The model asks for the tool when it is offered one and has no result yet."""
    body = json.loads(request.content)
    message = {"role": "assistant", "content": ANSWER}
    if body.get("tools") and body["messages"][-1]["role"] != "tool":
        call = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": '{"city":"Oslo"}'}}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
    usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
    completion = {"id": "c", "object": "chat.completion", "created": 1, "model": "small", "usage": usage}
    return httpx.Response(200, json=completion | {"choices": [choice]})


def tool_loop():
    transport = httpx.Client(transport=httpx.MockTransport(reply))
    client = openai.OpenAI(api_key="none", base_url="http://127.0.0.1/v1", http_client=transport)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTION}]
    with trace.get_tracer("web").start_as_current_span("POST /ask"):
        asked = client.chat.completions.create(model="small", messages=messages, tools=[TOOL])
        messages.append(asked.choices[0].message.model_dump(exclude_none=True))
        messages.append({"role": "tool", "tool_call_id": "call_1", "content": "rain"})
        client.chat.completions.create(model="small", messages=messages, tools=[TOOL])


def openinference_openai():
    from openinference.instrumentation import using_session
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    with using_session("chat-1"):
        tool_loop()


def genai_openai_logs():
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "true"
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    tool_loop()


def genai_pydantic_ai():
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    def small(messages, info):
        part = ToolCallPart("weather", {"city": "Oslo"}) if len(messages) == 1 else TextPart(ANSWER)
        return ModelResponse([part], usage=RequestUsage(input_tokens=20, output_tokens=5))

    def weather(city: str) -> str:
        return "rain"

    Agent.instrument_all()
    Agent(FunctionModel(small, model_name="small"), tools=[weather], instructions="Be brief.").run_sync(QUESTION)


def openinference_langchain():
    from langchain_core.documents import Document
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.runnables import RunnablePassthrough
    from openinference.instrumentation.langchain import LangChainInstrumentor

    class Search(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(text) for text in CONTEXTS]

    LangChainInstrumentor().instrument()
    usage = {"input_tokens": 20, "output_tokens": 5, "total_tokens": 25}
    model = GenericFakeChatModel(messages=iter([AIMessage(ANSWER, usage_metadata=usage)]))
    prompt = ChatPromptTemplate.from_template("{context}\n{question}")
    ({"context": Search(), "question": RunnablePassthrough()} | prompt | model).invoke(QUESTION)


EMITTERS = [openinference_openai, openinference_langchain, genai_openai_logs, genai_pydantic_ai]

if __name__ == "__main__":
    spans, logs = InMemorySpanExporter(), InMemoryLogRecordExporter()
    tracers, loggers = TracerProvider(), LoggerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    loggers.add_log_record_processor(SimpleLogRecordProcessor(logs))
    trace.set_tracer_provider(tracers)
    _logs.set_logger_provider(loggers)
    {emit.__name__: emit for emit in EMITTERS}[sys.argv[1]]()
    requests = [MessageToDict(encode_spans(spans.get_finished_spans()))]
    if logs.get_finished_logs():
        requests.append(MessageToDict(encode_logs(logs.get_finished_logs())))
    Path(__file__).with_name(f"{sys.argv[1]}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in requests))
