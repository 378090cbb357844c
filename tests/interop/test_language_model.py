"""examples/language_model.py on a tiny random model. Its benchmark checks the real weights."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from ml_dtypes import bfloat16
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models

import lazytensor as lt
from examples import language_model

CONFIG = {
    "hidden_size": 64,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
    "num_key_value_heads": 2,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1e4,
}
LAYER = {
    "input_layernorm": (64,),
    "post_attention_layernorm": (64,),
    "self_attn.q_proj": (64, 64),
    "self_attn.k_proj": (32, 64),
    "self_attn.v_proj": (32, 64),
    "self_attn.o_proj": (64, 64),
    "mlp.gate_proj": (96, 64),
    "mlp.up_proj": (96, 64),
    "mlp.down_proj": (64, 96),
}


def tiny_weights():
    shapes = {f"layers.{k}.{name}": shape for k in range(2) for name, shape in LAYER.items()}
    shapes |= {"embed_tokens": (50, 64), "norm": (64,)}
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.3, shape).astype(bfloat16) for name, shape in shapes.items()}


def tiny_model():
    return language_model.Model(CONFIG, tiny_weights(), capacity=20)


@pytest.mark.parametrize("platform", ["host", "native"], indirect=True)
def test_decoding_matches_numpy_and_stops_compiling(platform, monkeypatch):
    model, found, compiles = tiny_model(), [], set()
    for token, logits in language_model.generate(model, [3, 1, 4, 1]):
        found.append((token, logits.numpy()))
        compiles.add(lt.stats().compiles)
    assert len(compiles) == 1
    assert logits.explain(token).value == found[-1][1].max()
    with pytest.raises(ValueError, match="cache is full"):
        model.feed(0)

    monkeypatch.setattr(language_model, "lt", SimpleNamespace(**vars(np), jit=lambda step: step))
    expected = list(language_model.generate(tiny_model(), [3, 1, 4, 1]))
    assert len(found) == len(expected) == 17
    for (token, logits), (wanted, reference) in zip(found, expected, strict=True):
        assert token == wanted
        np.testing.assert_allclose(logits, reference, atol=1e-4, strict=True)


def test_the_script_answers_from_a_model_s_files(tmp_path, monkeypatch, capsys):
    tokens = [token for token, _ in language_model.generate(tiny_model(), [0])]
    end = list(dict.fromkeys(tokens))[2]
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"eos_token_id": end}))
    save_file(tiny_weights(), tmp_path / "model.safetensors")
    words = models.WordLevel({f"w{token}": token for token in range(50)}, unk_token="w0")
    Tokenizer(words).save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setattr(language_model, "hf_hub_download", lambda _, name: str(tmp_path / name))

    language_model.main()
    answer, explanation = capsys.readouterr().out.split("\n\n", 1)
    assert answer == "".join(f"w{token}" for token in tokens[: tokens.index(end)])
    assert explanation.startswith(f"The logit of the last token, 'w{end}':")
    assert "language_model.py" in explanation
