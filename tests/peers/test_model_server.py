"""A real model behind the proxy answers a prompt that is longer than its window."""

import sys
from pathlib import Path
from pydoc_data.topics import topics

import openai
import pytest

from tests.support import apis
from tests.support.programs import Daemon, free_ports
from tests.support.proxy import Proxy

pytestmark = pytest.mark.heavy

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def client():
    (port,) = free_ports(1)
    server = (Path(sys.executable).with_name("transformers"), "serve", MODEL, "--dtype", "float32")
    policy = {
        "upstreams": {"default": {"url": f"http://127.0.0.1:{port}/v1"}},
        "defaults": {"mode": "force", "budget": 200},
    }
    with (
        Daemon(port, *server, "--host", "127.0.0.1", "--port", port),
        Proxy(policy) as proxy,
        openai.OpenAI(base_url=proxy.base_url, api_key="any", max_retries=0) as client,
    ):
        yield client


@pytest.mark.parametrize(
    ("fact", "answer", "stream"), [(apis.VAULT, "7391", False), (apis.FERRY, "Ingrid Moe", True)]
)
def test_a_prompt_too_long_for_the_model_is_answered(client, fact, answer, stream):
    from transformers import AutoConfig, AutoTokenizer

    document = f"{topics['specialnames']}\n\n{fact.sentence}\n\n{topics['compound']}{topics['types']}"
    window = AutoConfig.from_pretrained(MODEL).max_position_embeddings
    length = len(AutoTokenizer.from_pretrained(MODEL).encode(document, verbose=False))
    assert length > 3 * window

    request = apis.request("chat", document, fact.question, model=MODEL, max_tokens=24, temperature=0)
    if stream:
        chunks = list(
            client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True})
        )
        text = "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)
        usage = chunks[-1].usage
    else:
        reply = client.chat.completions.create(**request)
        text, usage = reply.choices[0].message.content, reply.usage
    print(f"window {window}, prompt {length}, read {usage.prompt_tokens}: {text!r}")
    assert answer in text and usage.prompt_tokens < window
