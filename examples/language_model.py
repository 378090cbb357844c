"""Generate text with SmolLM2, a Llama-style model, then explain one of its logits.

pip install huggingface_hub ml_dtypes safetensors "tokenizers<1"
python examples/language_model.py "Why is the sky blue?"
"""

import json
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401  safetensors reads bfloat16 only once this is imported.
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import lazytensor as lt

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"


def linear(weight, x):
    """`weight @ x`, as one kernel that widens bfloat16 weights to float32 as it reads them.

    Reading the weights is most of a token's time, and BLAS would need them at twice the size.
    """
    return (weight * x).sum(axis=-1)


def rotate(x, cos, sin):
    """Rotary embedding: turn each pair of features, one from each half, by its angle."""
    first, second = lt.split(x, 2, axis=-1)
    return lt.concat([first * cos - second * sin, second * cos + first * sin], axis=-1)


def repeat_kv(x, times):
    """Give each query head the keys or values of its group."""
    return lt.repeat(x, times, axis=0)


def softmax(x):
    weights = lt.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def attend(query, key, value, past_keys, past_values, filled):
    """Attention to the slots of the cache that are filled, and to the new token itself."""
    group, scale = len(query) // len(key), query.shape[-1] ** -0.5
    past = lt.where(filled, linear(repeat_kv(past_keys, group), query[:, None]), -lt.inf)
    own = linear(repeat_kv(key, group), query)
    weights = softmax(lt.concat([past, own[:, None]], axis=1) * scale)
    recalled = (weights[:, :-1, None] * repeat_kv(past_values, group)).sum(axis=1)
    return recalled + weights[:, -1:] * repeat_kv(value, group)


class Model:
    """The weights, and a cache of the keys and values of the tokens fed so far."""

    def __init__(self, config, arrays, capacity):
        self.config, self.capacity, self.length = config, capacity, 0
        self.weights = {
            name.removeprefix("model.").removesuffix(".weight"): lt.asarray(array, copy=False)
            for name, array in arrays.items()
        }
        self.features = config["hidden_size"] // config["num_attention_heads"]
        shape = config["num_hidden_layers"], config["num_key_value_heads"], capacity, self.features
        self.keys = lt.zeros(shape, lt.float32)
        self.values = self.keys.copy()
        # Every token has the same shapes, so one trace and one set of kernels serve them all.
        self.step = lt.jit(self.step)

    def norm(self, name, x):
        return x / lt.sqrt((x * x).mean() + self.config["rms_norm_eps"]) * self.weights[name]

    def heads(self, name, x):
        return linear(self.weights[name], x).reshape(-1, self.features)

    def feed_forward(self, layer, x):
        gate, up = (linear(self.weights[f"{layer}.mlp.{n}_proj"], x) for n in ("gate", "up"))
        return linear(self.weights[f"{layer}.mlp.down_proj"], gate / (1 + lt.exp(-gate)) * up)

    def step(self, x, position, keys, values):
        """From a token's embedding: the next token's logits, and this one's keys and values."""
        pairs = lt.arange(0, self.features, 2, dtype=lt.float32)
        angles = position * (1 / self.config["rope_theta"] ** (pairs / self.features))
        cos, sin = lt.cos(angles), lt.sin(angles)
        filled = lt.arange(self.capacity) < position
        new_keys, new_values = [], []
        for number in range(len(keys)):
            layer = f"layers.{number}"
            normed = self.norm(f"{layer}.input_layernorm", x)
            query, key, value = (self.heads(f"{layer}.self_attn.{n}_proj", normed) for n in "qkv")
            query, key = rotate(query, cos, sin), rotate(key, cos, sin)
            attended = attend(query, key, value, keys[number], values[number], filled)
            x = x + linear(self.weights[f"{layer}.self_attn.o_proj"], attended.ravel())
            x = x + self.feed_forward(layer, self.norm(f"{layer}.post_attention_layernorm", x))
            new_keys.append(key)
            new_values.append(value)
        logits = linear(self.weights["embed_tokens"], self.norm("norm", x))
        return logits, lt.stack(new_keys), lt.stack(new_values)

    def feed(self, token):
        """Take in one more token, and return the logits of the one that follows it."""
        if self.length == self.capacity:
            raise ValueError(f"the cache is full: it holds {self.capacity} tokens")
        x = self.weights["embed_tokens"][token].astype(lt.float32)
        logits, key, value = self.step(x, float(self.length), self.keys, self.values)
        self.keys[:, :, self.length] = key
        self.values[:, :, self.length] = value
        self.length += 1
        return logits


def load(capacity, name=MODEL):
    """A model with room for this many tokens, and its tokenizer."""
    config = json.loads(Path(hf_hub_download(name, "config.json")).read_text())
    model = Model(config, load_file(hf_hub_download(name, "model.safetensors")), capacity)
    return model, Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))


def generate(model, prompt):
    """The likeliest next token and its logits, again and again until the cache is full."""
    *earlier, token = prompt
    for each in earlier:
        model.feed(each)
    while True:
        logits = model.feed(token)
        token = int(logits.argmax())
        yield token, logits
        if model.length == model.capacity:
            return


def main(question="Why is the sky blue?"):
    model, tokenizer = load(capacity=256)
    prompt = tokenizer.encode(CHAT.format(question)).ids
    # The work ahead is known, so there is no need to wait for automatic selection to notice it.
    work = model.capacity * sum(weight.size for weight in model.weights.values())
    with lt.use_platform(lt.Platform.select(work)):
        for token, logits in generate(model, prompt):  # noqa: B007
            if token == model.config["eos_token_id"]:
                break
            print(tokenizer.decode([token]), end="", flush=True)
    print(f"\n\nThe logit of the last token, {tokenizer.id_to_token(token)!r}:")
    print(logits.explain(token, depth=4))


if __name__ == "__main__":
    main(*sys.argv[1:2])
