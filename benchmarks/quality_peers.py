"""Runs a peer for quality.py, in the peers' environment: one JSON job a line in, one result a line out."""

import json
import sys
from functools import lru_cache

import tiktoken

LLMLINGUA = "microsoft/llmlingua-2-bert-base-multilingual-cased-meetingbank"


def litellm_peer():
    """The stubs that litellm leaves for dropped chunks are removed: they alone would exceed these budgets."""
    import litellm

    def compress(chunks, question, target):
        messages = [{"role": "user", "content": text} for text in (*chunks, question)]
        target += litellm.token_counter(model="gpt-4o", messages=messages[-1:])
        result = litellm.compress(messages, "gpt-4o", compression_trigger=target, compression_target=target)
        kept = (message["content"] for message in result["messages"][:-1])
        return "".join(text for text in kept if not text.startswith("[Compressed: "))

    return compress


def llmlingua_peer():
    """It ignores the question, and its model ignores the budget, so each text is read once."""
    from llmlingua import PromptCompressor

    compressor = PromptCompressor(LLMLINGUA, device_map="cpu", use_llmlingua2=True)
    forward, seen = compressor.model.forward, {}

    def remembering(input_ids, **others):
        key = input_ids.numpy().tobytes()
        if key not in seen:
            seen[key] = forward(input_ids=input_ids, **others)
        return seen[key]

    compressor.model.forward = remembering

    @lru_cache(64)
    def shorten(text, target):
        return compressor.compress_prompt(text, target_token=target)["compressed_prompt"]

    return lambda chunks, question, target: shorten("".join(chunks), target)


def within(compress, chunks, question, budget):
    """Peers only aim at a target. Raise it once if the result is far under budget; lower it while over."""
    encoding, target, raised = tiktoken.get_encoding("o200k_base"), budget, False
    while target > 0:
        text = compress(chunks, question, target)
        tokens = len(encoding.encode_ordinary(text))
        if tokens <= budget and (raised or tokens >= 0.85 * budget):
            return text
        target, raised = int(0.98 * target * budget / max(tokens, budget / 4)), True
    return ""


def main():
    results, sys.stdout = sys.stdout, sys.stderr  # whatever a peer prints is no result
    compress = {"litellm": litellm_peer, "llmlingua": llmlingua_peer}[sys.argv[1]]()
    for line in sys.stdin:
        print(json.dumps(within(compress, **json.loads(line))), file=results, flush=True)


if __name__ == "__main__":
    main()
