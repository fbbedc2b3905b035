"""`beaver demo`."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Annotated

import typer

_QUESTION = "What happens to a saved exception if the finally clause executes a return statement?"
_MODEL = "gpt-4o"
_SHOWN = 2500


def demo(
    question: Annotated[str, typer.Option(help="What to ask about the Python reference.")] = _QUESTION,
) -> None:
    """Send a long document through the proxy with the openai SDK, and show what was kept. Needs no key."""
    from pydoc_data.topics import topics

    document = "\n\n".join(dict.fromkeys(topics.values()))
    typer.echo("Starting the proxy on the echo upstream, which answers with the prompt that it receives.")
    with _proxy() as url:
        import openai

        client = openai.OpenAI(
            base_url=url,
            api_key="none",
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
        )
        chat = client.chat.completions.with_raw_response
        chat.create(
            model=_MODEL, messages=[{"role": "user", "content": "Hello."}]
        )  # the SDK's first call is slow
        typer.echo(
            f"\nDocument  the Python language reference, {len(document):,} characters\nQuestion  {question}"
        )
        started = time.perf_counter()
        reply = chat.create(
            model=_MODEL,
            messages=[{"role": "system", "content": document}, {"role": "user", "content": question}],
        )
        seconds = time.perf_counter() - started
    if (decision := reply.headers["x-beaver-decision"]) != "compressed":
        typer.echo(f"\nThe proxy sent it whole. Its reason: {decision}.")
        return
    typer.secho("\nWhat the model would have read", bold=True)
    typer.secho(_excerpt(reply.parse().choices[0].message.content or "", question), dim=True)
    before, after = (int(reply.headers[f"x-beaver-tokens-{when}"]) for when in ("before", "after"))
    saved = f"{before:,} tokens became {after:,}: {1 - after / before:.1%} saved"
    typer.secho(f"\n{saved}, in a round trip of {seconds * 1000:.0f} ms.", bold=True)
    typer.echo("For your own app: run `beaver serve`, and set OPENAI_BASE_URL to the URL that it prints.")


def _excerpt(prompt: str, question: str) -> str:
    """All of a short prompt; of a long one, the kept passage that shares most words with the question."""
    if len(prompt) <= _SHOWN:
        return prompt
    words = set(question.lower().split())
    paragraphs = prompt.removesuffix(question).split("\n\n")
    best = max(paragraphs, key=lambda paragraph: len(words & set(paragraph.lower().split())))
    start = prompt.rfind("\n\n", 0, max(0, prompt.index(best) - _SHOWN // 3)) + 1
    shown = prompt[start : start + _SHOWN].rpartition("\n")[0].strip("\n")
    return f"{shown}\n\n(and {len(prompt) - len(shown):,} more characters, kept but not shown here)"


@contextlib.contextmanager
def _proxy() -> Iterator[str]:
    """A real `beaver serve`, whose figures stay out of the user's dashboard. Yields its base URL."""
    program = "from beaver_proxy.cli import app; app()"
    command = [sys.executable, "-c", program, "serve", "--upstream", "echo", "--port", "0", "--quiet"]
    with tempfile.TemporaryDirectory() as state:
        environment = os.environ | {"BEAVER_STATE_DIR": state}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, text=True) as server:
            try:
                assert server.stdout is not None
                if not (url := server.stdout.readline().partition("=")[2].strip()):
                    raise typer.Exit(1)  # it has said why
                yield url
            finally:
                server.terminate()
