import { setTimeout } from "node:timers/promises";
import { openai } from "@ai-sdk/openai";
import { trace } from "@opentelemetry/api";
import { NodeSDK } from "@opentelemetry/sdk-node";
import { embed, generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const sdk = new NodeSDK({ serviceName: "shop" });
sdk.start();

const traced = { experimental_telemetry: { isEnabled: true } };

const findOrder = tool({
  inputSchema: z.object({ number: z.string() }),
  execute: () => setTimeout(1000, "Shipped."),
});

async function answer(prompt) {
  await embed({ model: openai.embedding("stand-in"), value: prompt, ...traced });
  const model = openai.chat("stand-in");
  const call = { model, prompt, tools: { findOrder }, stopWhen: stepCountIs(2), ...traced };
  return process.argv[2] === "generate" ? generateText(call) : streamText(call).text;
}

for (let count = 0; count < Number(process.env.REQUESTS); count++) {
  await trace.getTracer("shop").startActiveSpan("answer", async (span) => {
    await answer("Why?");
    span.end();
  });
}
await setTimeout(100); // the span of a stream ends just after its text is complete
await sdk.shutdown();
