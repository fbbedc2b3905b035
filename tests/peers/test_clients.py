"""Other SDKs and frameworks, with their stock prompts, through a proxy with default settings.

Each is pointed at the proxy by the environment alone, as docs/clients.md says. The frameworks are imported
inside the tests, since the plain suite runs without them.
"""

import json
import subprocess
import zlib
from pathlib import Path

import anthropic
import pytest
from aiohttp import web

from tests.support import apis
from tests.support.apis import ANSWER, VAULT
from tests.support.programs import program
from tests.support.proxy import Proxy
from tests.support.upstream import RecordingUpstream, send_events

pytestmark = pytest.mark.heavy


@pytest.fixture(scope="module")
def servers():
    with RecordingUpstream() as upstream, Proxy(None, "--upstream", upstream.url) as proxy:
        yield upstream, proxy


@pytest.fixture
def upstream(servers, monkeypatch):
    upstream, proxy = servers
    upstream.reset()
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE"):
        monkeypatch.setenv(name, proxy.base_url)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", proxy.url)
    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, "any")
    return upstream


@pytest.fixture
def document(request):
    """A new one for each test: a repeated one would be sent whole, for the provider's cache."""
    return apis.document(seed=zlib.crc32(request.node.name.encode()))


def check_cut(upstream, document: str, *instructions: str) -> None:
    """One short request arrived, with the evidence, the question and the instructions."""
    (request,) = upstream.requests
    assert len(request.body) < len(document) / 3
    for text in (VAULT.sentence, VAULT.question, *instructions):
        assert json.dumps(text)[1:-1] in json.dumps(request.json)


def fixed_lines(*templates: str) -> list[str]:
    return [line.strip() for template in templates for line in template.splitlines() if "{" not in line]


def ask_node(api: str, request: dict) -> subprocess.CompletedProcess:
    command = [program("node"), Path(__file__).with_name("node") / "ask.js"]
    sent = json.dumps({"api": api, "request": request})
    return subprocess.run(command, input=sent, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("api", ["chat", "responses"])
@apis.streamed_or_not
def test_openai_for_node(upstream, document, api, stream):
    async def whole_response(_):
        return web.json_response(apis.reply(api) | {"object": "response"})

    upstream.script = whole_response if api == "responses" and not stream else None
    done = ask_node(api, apis.request(api, document, stream=stream))
    assert done.stdout == ANSWER, done.stderr
    check_cut(upstream, document)


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_openai_for_node_raises_on_a_broken_stream(upstream, api):
    async def break_off(request):
        response = await send_events(request, apis.events(api)[:2], pause=0.05)
        request.transport.close()
        return response

    upstream.script = break_off
    done = ask_node(api, apis.request(api, stream=True))
    assert (done.stdout, done.returncode) == ("It is ", 1) and "APIError" in done.stderr


def test_anthropic(upstream, document):
    with anthropic.Anthropic() as client:
        assert client.messages.create(**apis.request("messages", document)).content[0].text == ANSWER
    check_cut(upstream, document)


@pytest.mark.parametrize("model", ["ChatOpenAI", "OpenAI"])
def test_langchain_retrieval(upstream, document, model):
    import langchain_openai
    from langchain_classic.chains import RetrievalQA
    from langchain_classic.chains.question_answering.stuff_prompt import prompt_template, system_template
    from langchain_core.embeddings import DeterministicFakeEmbedding
    from langchain_core.vectorstores import InMemoryVectorStore

    passages = document.split("\n\n")
    store = InMemoryVectorStore.from_texts(passages, DeterministicFakeEmbedding(size=8))
    llm = getattr(langchain_openai, model)(model="test-model")
    chain = RetrievalQA.from_chain_type(llm, retriever=store.as_retriever(search_kwargs={"k": len(passages)}))
    assert chain.invoke(VAULT.question)["result"] == ANSWER
    check_cut(upstream, document, *fixed_lines(system_template if model == "ChatOpenAI" else prompt_template))


@pytest.mark.parametrize("engine", ["query", "chat"])
def test_llamaindex_retrieval(upstream, document, engine):
    from llama_index.core import SummaryIndex
    from llama_index.core.chat_engine.context import DEFAULT_CONTEXT_TEMPLATE
    from llama_index.core.prompts.chat_prompts import TEXT_QA_PROMPT_TMPL_MSGS
    from llama_index.core.schema import TextNode
    from llama_index.llms.openai_like import OpenAILike

    index = SummaryIndex([TextNode(text=passage) for passage in document.split("\n\n")])
    llm = OpenAILike(model="test-model", is_chat_model=True, context_window=128_000)
    if engine == "query":
        answer = index.as_query_engine(llm=llm).query(VAULT.question)
        templates = [message.content for message in TEXT_QA_PROMPT_TMPL_MSGS]
    else:
        answer = index.as_chat_engine(chat_mode="context", llm=llm).chat(VAULT.question)
        templates = [DEFAULT_CONTEXT_TEMPLATE]
    assert answer.response == ANSWER
    check_cut(upstream, document, *fixed_lines(*templates))
