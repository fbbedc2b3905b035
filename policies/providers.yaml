# yaml-language-server: $schema=schema.json
# OpenAI clients reach other providers, chosen by model name.
upstreams:
  default: {url: "https://api.openai.com/v1", api_key: "${OPENAI_API_KEY}"}
  anthropic: {provider: anthropic, api_key: "${ANTHROPIC_API_KEY}"}
  gemini: {provider: gemini, api_key: "${GEMINI_API_KEY}"}
  bedrock: {provider: bedrock, options: {region: us-east-1}}

routes:
  - {match: {model: "claude-*"}, upstream: anthropic}
  - {match: {model: "gemini-*"}, upstream: gemini}
  - {match: {model: "amazon.*"}, upstream: bedrock}
