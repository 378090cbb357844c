"""Check examples/language_model.py against `transformers`, and time both on the CPU.

pip install torch transformers ml_dtypes
python -m benchmarks.language_model
"""

import itertools
import statistics
import sys
import time

import numpy as np
import torch
from transformers import AutoModelForCausalLM

import lazytensor as lt
from examples import language_model

TOKENS = 32
ROUNDS = 3
CAPACITY = 256
TOLERANCE = 1e-3


def in_pytorch(model, prompt):
    """The same greedy loop, on `transformers`' own cache."""
    tokens, cache = prompt, None
    while True:
        with torch.inference_mode():
            output = model(torch.tensor([tokens]), past_key_values=cache, use_cache=True)
        logits, cache = output.logits[0, -1].float(), output.past_key_values
        tokens = [int(logits.argmax())]
        yield tokens[0], logits


def decode(stream):
    """Tokens, their logits, and the seconds that each took. The first waits for the prompt."""
    tokens, logits, times = [], [], [time.perf_counter()]
    for token, scores in itertools.islice(stream, TOKENS):
        tokens.append(token)
        logits.append(scores.numpy())
        times.append(time.perf_counter())
    return tokens, np.stack(logits), np.diff(times)


def main():
    lt.settings.platform = "native"
    torch.set_num_threads(lt.settings.threads)
    model, tokenizer = language_model.load(CAPACITY)
    prompt = tokenizer.encode(language_model.CHAT.format("Why is the sky blue?")).ids

    def ours():
        model.length = 0
        return language_model.generate(model, prompt)

    def theirs(dtype):
        peer = AutoModelForCausalLM.from_pretrained(language_model.MODEL, dtype=dtype)
        return lambda: in_pytorch(peer, prompt)

    streams = {
        "lazytensor": ours,
        "PyTorch, float32": theirs(torch.float32),
        "PyTorch, bfloat16": theirs(torch.bfloat16),
    }
    next(ours())
    compiles = lt.stats().compiles
    runs = {name: [] for name in streams}
    for _ in range(ROUNDS):
        for name, stream in streams.items():
            runs[name].append(decode(stream()))
    compiles = lt.stats().compiles - compiles

    tokens, logits, _ = runs["PyTorch, float32"][0]
    print(f"{lt.settings.threads} threads, torch {torch.__version__}: {tokenizer.decode(tokens)!r}")
    print(f"| | Tokens a second | Prompt of {len(prompt)}, s | Same tokens | Largest logit error |")
    print("|---|---|---|---|---|")
    for name, results in runs.items():
        rate = 1 / statistics.median(np.concatenate([times[1:] for *_, times in results]))
        first = statistics.median(times[0] for *_, times in results)
        found, scores, _ = results[0]
        # Logits are comparable for as long as both sides have been fed the same tokens.
        same = next((k for k in range(TOKENS) if found[k] != tokens[k]), TOKENS)
        error = np.abs(scores - logits)[: same + 1].max()
        print(f"| {name} | {rate:.1f} | {first:.2f} | {same} of {TOKENS} | {error:.1e} |")
    print(f"Kernels compiled after the first token: {compiles}")
    found, scores, _ = runs["lazytensor"][0]
    if found != tokens or not np.abs(scores - logits).max() <= TOLERANCE or compiles:
        sys.exit("lazytensor disagrees with transformers, or compiled while decoding")


if __name__ == "__main__":
    main()
