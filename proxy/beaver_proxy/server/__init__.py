"""The proxy itself.

`app` admits a request and picks its way. `exchange` takes it through the policy, the compressor and billing
to one of the `upstreams`, and relays the reply. These paths are plain ASGI, because each microsecond there is
paid by every request; Starlette serves the health check, the metrics and the dashboard.
"""
