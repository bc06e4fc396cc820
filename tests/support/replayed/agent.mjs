// A loop on the OpenAI SDK for Node, whose replies are streamed.
import { readFileSync } from "node:fs";
import OpenAI from "openai";

const shop = JSON.parse(readFileSync(new URL("shop.json", import.meta.url)));
const client = new OpenAI();
const parameters = { type: "object", properties: { order: { type: "string" } } };
const tools = ["order_status", "refund"].map((name) => ({
  type: "function",
  function: { name, parameters },
}));
const messages = [
  { role: "system", content: shop.prompt },
  { role: "user", content: readFileSync(0, "utf8") },
];

for (;;) {
  const settings = { model: "scripted", stream_options: { include_usage: true } };
  const stream = client.chat.completions.stream({ ...settings, messages, tools });
  const { content, tool_calls } = await stream.finalMessage();
  if (!tool_calls?.length) {
    console.log(shop.shouts ? content.toUpperCase() : content);
    break;
  }
  messages.push({ role: "assistant", content, tool_calls });
  for (const call of tool_calls) {
    const { order } = JSON.parse(call.function.arguments);
    const result = `${order} is ${shop[call.function.name]}`;
    messages.push({ role: "tool", tool_call_id: call.id, content: result });
  }
}
