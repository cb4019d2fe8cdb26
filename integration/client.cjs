// Asks once whole and once streamed, and prints the calls of each: client.cjs BASE_URL TOOLS_JSON
const { OpenAI } = require("openai");

async function main(baseURL, tools) {
  const client = new OpenAI({ baseURL, apiKey: "none" });
  const messages = [{ role: "user", content: "What is the weather in Tokyo?" }];
  const request = { model: "m", messages, tools: JSON.parse(tools), temperature: 0, max_tokens: 100 };
  const whole = await client.chat.completions.create(request);
  const streamed = await client.chat.completions.stream(request).finalChatCompletion();
  console.log(JSON.stringify([whole, streamed].map((reply) => reply.choices[0].message.tool_calls)));
}

main(...process.argv.slice(2));
