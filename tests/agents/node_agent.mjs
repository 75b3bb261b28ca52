// `node_agent.mjs SDK SCENARIO [stream]`, on the official packages found through NODE_PATH.
import { randomUUID } from "node:crypto";
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);
const [sdk, scenario, mode] = process.argv.slice(2);
const schema = { type: "object", properties: { query: { type: "string" } } };

// Each takes one step: it adds the reply, and a result for every tool call, to `messages`.
const steps = {
  openai() {
    const client = new (require("openai").OpenAI)();
    const tools = [{ type: "function", function: { name: "search", parameters: schema } }];
    return async (messages) => {
      const request = { model: "gpt-6.2-sol", messages, tools };
      const chat = client.chat.completions;
      const reply = await (mode ? chat.stream(request).finalChatCompletion() : chat.create(request));
      const { content, tool_calls } = reply.choices[0].message;
      messages.push({ role: "assistant", content, tool_calls });
      for (const call of tool_calls ?? []) {
        messages.push({ role: "tool", tool_call_id: call.id, content: "No results." });
      }
      return content;
    };
  },
  anthropic() {
    const client = new (require("@anthropic-ai/sdk").Anthropic)();
    const tools = [{ name: "search", input_schema: schema }];
    return async (messages) => {
      const request = { model: "claude-sonnet-5-6", max_tokens: 8000, messages, tools };
      const api = client.messages;
      const { content } = await (mode ? api.stream(request).finalMessage() : api.create(request));
      const results = content
        .filter((block) => block.type === "tool_use")
        .map((call) => ({ type: "tool_result", tool_use_id: call.id, content: "No results." }));
      messages.push({ role: "assistant", content }, { role: "user", content: results });
      return content[0].text;
    };
  },
};

const step = steps[sdk]();
const ask = () => step([{ role: "user", content: randomUUID() }]);

const scenarios = {
  async three() {
    for (let n = 0; n < 3; n++) console.log(await ask());
  },
  async spend() {
    for (;;) await ask();
  },
  async parallel() {
    const results = await Promise.allSettled(Array.from({ length: 32 }, scenarios.spend));
    throw results[0].reason;
  },
  async loop() {
    const messages = [{ role: "user", content: "Find the report." }];
    for (;;) await step(messages);
  },
};

await scenarios[scenario]().catch((error) => {
  console.log(`status ${error.status}`);
  process.exit(1);
});
