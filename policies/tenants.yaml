# yaml-language-server: $schema=schema.json
# Two teams share one OpenAI account and a local server, each with its own key and quota.
upstreams:
  default: {url: "https://api.openai.com/v1", api_key: "${OPENAI_API_KEY}"}
  local: {url: "http://localhost:8000/v1"}

admin_key: "${ADMIN_KEY}"

routes:
  - match: {model: "llama-*"}
    upstream: local
    budget: 4000

tenants:
  support:
    keys: ["${SUPPORT_KEY}"]
    budget: 3000
    quota: {tokens_per_day: 5M, usd_per_month: 200}
    routes:
      - match: {model: "gpt-5*"}
        budget: 8000
  research:
    keys: ["${RESEARCH_KEY}"]
    quota: {usd_per_day: 50}

prices:
  "llama-*": {input: 0.2, output: 0.2, context_window: 8192}
