// Reads {api, request} on stdin and prints the answer. OPENAI_BASE_URL is all that it knows of the proxy.
import { json } from "node:stream/consumers";
import OpenAI from "openai";

const { api, request } = await json(process.stdin);
const client = new OpenAI({ maxRetries: 0 });
const reply = await (api === "chat" ? client.chat.completions : client.responses).create(request);

if (request.stream) {
  for await (const event of reply) {
    process.stdout.write((api === "chat" ? event.choices[0]?.delta.content : event.delta) ?? "");
  }
} else {
  process.stdout.write(api === "chat" ? reply.choices[0].message.content : reply.output_text);
}
