"""One call's connection to a provider, as it is beneath litellm's retries and its mapping of errors."""

import httpx

_RELAYED = ("retry-after", "request-id", "requestid", "ratelimit", "x-should-retry")


class Wire(httpx.AsyncBaseTransport):
    """Lets one request through to the shared pool, and remembers how it went."""

    def __init__(self, pool: httpx.AsyncBaseTransport) -> None:
        self._pool = pool
        self.used = False
        self.response: httpx.Response | None = None

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        if self.used:
            raise httpx.TransportError("The request failed, and is not sent twice.")
        self.used = True
        self.response = await self._pool.handle_async_request(request)
        return self.response

    async def release(self) -> None:
        if self.response is not None:
            await self.response.aclose()

    def headers(self) -> list[tuple[str, str]]:
        """The provider's request id, retry advice and rate limits."""
        received = self.response.headers.multi_items() if self.response is not None else []
        kept = [(name, value) for name, value in received if any(word in name for word in _RELAYED)]
        # OpenAI's SDKs look for the request id under this name alone.
        ids = {"x-request-id": value for name, value in kept if name in ("request-id", "x-amzn-requestid")}
        return kept + [pair for pair in ids.items() if pair[0] not in dict(kept)]
