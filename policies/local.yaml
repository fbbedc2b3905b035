# yaml-language-server: $schema=schema.json
# A model server on this machine with a small context window: every prompt is cut to fit.
upstreams:
  default: {url: "http://localhost:8000/v1"}

defaults:
  mode: force
  budget: 4k
