# What `beaver serve` runs with no options. Each caller's own key is passed on.
upstreams:
  default: {url: "https://api.openai.com/v1"}
  anthropic: {url: "https://api.anthropic.com/v1"}

defaults:
  mode: safe
  budget: auto

routes:
  - name: anthropic
    match: {path: "/v1/messages*"}
    upstream: anthropic
  # An Anthropic client that lists models must not send its key to OpenAI.
  - name: anthropic
    match: {header: {anthropic-version: "*"}}
    upstream: anthropic
