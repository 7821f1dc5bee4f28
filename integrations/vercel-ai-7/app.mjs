import { setTimeout } from "node:timers/promises";
import { openai } from "@ai-sdk/openai";
import { OpenTelemetry } from "@ai-sdk/otel";
import { trace } from "@opentelemetry/api";
import { NodeSDK } from "@opentelemetry/sdk-node";
import { embed, generateText, registerTelemetry, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const sdk = new NodeSDK({ serviceName: "shop" });
sdk.start();
registerTelemetry(new OpenTelemetry());

const findOrder = tool({
  inputSchema: z.object({ number: z.string() }),
  execute: () => setTimeout(1000, "Shipped."),
});

async function answer(prompt) {
  await embed({ model: openai.embedding("stand-in"), value: prompt });
  const model = openai("stand-in");
  const call = { model, prompt, tools: { findOrder }, stopWhen: stepCountIs(2) };
  return process.argv[2] === "generate" ? generateText(call) : streamText(call).text;
}

for (let count = 0; count < Number(process.env.REQUESTS); count++) {
  await trace.getTracer("shop").startActiveSpan("answer", async (span) => {
    await answer("Why?");
    span.end();
  });
}
await sdk.shutdown();
