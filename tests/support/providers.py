"""A loopback server that speaks Anthropic's, Bedrock's and Gemini's formats.

Each answers "It is sunny." and calls `weather`, having read 100 prompt tokens, 80 of them from its cache.
"""

import asyncio
import json
import struct
import zlib
from dataclasses import dataclass, field

from aiohttp import web

WORDS = ["It is ", "sunny."]
ARGUMENTS = {"city": "Oslo"}


def sse(event: dict) -> bytes:
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def aws_frame(kind: str, payload: dict) -> bytes:
    """One message of `application/vnd.amazon.eventstream`."""
    fields = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    content = json.dumps(payload).encode()
    lengths = struct.pack(">II", len(headers) + len(content) + 16, len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + content
    return message + struct.pack(">I", zlib.crc32(message))


def anthropic() -> tuple[dict, list[bytes]]:
    usage = {"input_tokens": 20, "cache_read_input_tokens": 80, "output_tokens": 7}
    call = {"type": "tool_use", "id": "toolu_1", "name": "weather", "input": ARGUMENTS}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    content = [{"type": "text", "text": "".join(WORDS)}, call]
    arguments = {"type": "input_json_delta", "partial_json": json.dumps(ARGUMENTS)}
    events = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": w}}
            for w in WORDS
        ),
        {"type": "content_block_stop", "index": 0},
        {"type": "content_block_start", "index": 1, "content_block": call | {"input": {}}},
        {"type": "content_block_delta", "index": 1, "delta": arguments},
        {"type": "content_block_stop", "index": 1},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ]
    return head | {"content": content, "stop_reason": "tool_use", "usage": usage}, [*map(sse, events)]


def bedrock() -> tuple[dict, list[bytes]]:
    usage = {"inputTokens": 20, "cacheReadInputTokens": 80, "outputTokens": 7, "totalTokens": 107}
    call = {"toolUseId": "tool_1", "name": "weather"}
    content = [{"text": "".join(WORDS)}, {"toolUse": call | {"input": ARGUMENTS}}]
    events = [
        ("messageStart", {"role": "assistant"}),
        *(("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": word}}) for word in WORDS),
        ("contentBlockStop", {"contentBlockIndex": 0}),
        ("contentBlockStart", {"contentBlockIndex": 1, "start": {"toolUse": call}}),
        (
            "contentBlockDelta",
            {"contentBlockIndex": 1, "delta": {"toolUse": {"input": json.dumps(ARGUMENTS)}}},
        ),
        ("contentBlockStop", {"contentBlockIndex": 1}),
        ("messageStop", {"stopReason": "tool_use"}),
        ("metadata", {"usage": usage, "metrics": {"latencyMs": 5}}),
    ]
    whole = {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": "tool_use"}
    return whole | {"usage": usage}, [aws_frame(*event) for event in events]


def gemini() -> tuple[dict, list[bytes]]:
    usage = {
        "promptTokenCount": 100,
        "cachedContentTokenCount": 80,
        "candidatesTokenCount": 7,
        "totalTokenCount": 107,
    }
    call = {"functionCall": {"name": "weather", "args": ARGUMENTS}}

    def reply(*parts: dict, **more: str) -> dict:
        return {"candidates": [{"content": {"role": "model", "parts": parts}, "index": 0, **more}]}

    whole = reply({"text": "".join(WORDS)}, call, finishReason="STOP") | {"usageMetadata": usage}
    last = reply(call, finishReason="STOP") | {"usageMetadata": usage}
    return whole, [sse(reply({"text": text})) for text in ("It ", "is ", "sunny", ".")] + [sse(last)]


@dataclass
class Received:
    target: str
    headers: dict[str, str]
    body: dict


@dataclass
class ProviderServer:
    """`fault` is an HTTP status, `silent`, or what to do after four events: `hang`, `reset` or `end`."""

    url: str = ""
    fault: int | str | None = None
    received: list[Received] = field(default_factory=list)
    left: asyncio.Event = field(default_factory=asyncio.Event)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        body = await request.json() if request.can_read_body else {}
        headers = {name.lower(): value for name, value in request.headers.items()}
        self.received.append(Received(request.path_qs, headers, body))
        if isinstance(self.fault, int):
            error = {"type": "error", "error": {"type": "some_error", "message": "Not now."}}
            return web.json_response(error, status=self.fault, headers={"Retry-After": "17"})
        if self.fault == "silent":
            await self._wait_for_the_client_to_leave()
        speaker = (
            bedrock if "/converse" in request.path else gemini if "/models/" in request.path else anthropic
        )
        whole, events = speaker()
        if body.get("stream") or "stream" in request.path:
            return await self._stream(request, events)
        return web.json_response(whole, headers={"request-id": "req_1", "set-cookie": "a=b"})

    async def _stream(self, request: web.Request, events: list[bytes]) -> web.StreamResponse:
        response = web.StreamResponse(headers={"request-id": "req_1"})
        await response.prepare(request)
        for event in events[: 4 if self.fault else None]:
            await response.write(event)
        if self.fault == "hang":
            await self._wait_for_the_client_to_leave()
        if self.fault == "reset":
            request.transport.close()
        return response

    async def _wait_for_the_client_to_leave(self) -> None:
        try:
            await asyncio.Future()
        finally:
            self.left.set()
