# yaml-language-server: $schema=schema.json
# A trial: every request goes upstream unchanged, and the dashboard shows what would have been saved.
upstreams:
  default: {url: "https://api.openai.com/v1"}

defaults:
  mode: shadow
