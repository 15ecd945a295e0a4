// Print one conversation of the Vercel AI SDK as OTLP JSON. emit_stacks.py runs it, and serves the model.
// NODE_PATH must hold ai, @ai-sdk/openai-compatible, zod, @opentelemetry/api, @opentelemetry/sdk-trace-node and
// @opentelemetry/otlp-transformer, and from version 7 of ai also @ai-sdk/otel.
const net = require("node:net");

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...given) {
  const { host } = given.flat()[0];
  if (host !== "127.0.0.1") throw new Error(`Only loopback may be reached, not ${host}.`);
  return connect.apply(this, given);
};

const ai = require("ai");
const { z } = require("zod");
const { createOpenAICompatible } = require("@ai-sdk/openai-compatible");
const { JsonTraceSerializer } = require("@opentelemetry/otlp-transformer");
const { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } = require("@opentelemetry/sdk-trace-node");

const [baseURL, sessionId, system, ...questions] = process.argv.slice(2);
const spans = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }).register();
ai.registerTelemetry?.(new (require("@ai-sdk/otel").OpenTelemetry)({ enrichSpan: () => ({ "session.id": sessionId }) }));

const hours = ai.tool({
  description: "The opening hours on a day.",
  inputSchema: z.object({ day: z.string() }),
  execute: async ({ day }) => {
    if (day === "Sunday") throw new Error("No hours for Sunday");
    return "9-17";
  },
});

async function talk() {
  const model = createOpenAICompatible({ name: "scripted", baseURL, includeUsage: true })("small");
  const messages = [];
  for (const [turn, content] of questions.entries()) {
    messages.push({ role: "user", content });
    const telemetry = { isEnabled: true, metadata: { sessionId } };
    const options = { model, system, messages, tools: { hours }, stopWhen: ai.stepCountIs(3) };
    const result = await (turn ? ai.streamText : ai.generateText)({ ...options, experimental_telemetry: telemetry });
    await result.consumeStream?.();
    messages.push({ role: "assistant", content: await result.text });
  }
  await new Promise((done) => setTimeout(done, 200));
  process.stdout.write(JsonTraceSerializer.serializeRequest(spans.getFinishedSpans()));
}

talk();
