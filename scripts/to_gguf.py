"""Download a SmolLM2, SmolLM3 or Granite 4.0 model and write it as a Q8_0 GGUF file: to_gguf.py MODEL OUTPUT.

conda-forge's llama.cpp comes without a converter. Of Granite, only the dense models will do: those with neither Mamba
layers nor experts.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download

FILES = ["config.json", "tokenizer*.json", "chat_template.jinja", "model*.safetensors"]
# For each `model_type`, llama.cpp's names for the architecture and for the way that text is split into words.
FAMILIES = {"llama": ("llama", "smollm"), "smollm3": ("smollm3", "smaug-bpe"), "granitemoehybrid": ("granite", "dbrx")}


def add_settings(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if writer.arch == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, splitter: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {n: (text, gguf.TokenType.NORMAL) for text, n in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:  # llama.cpp leaves control tokens out of a reply: <tool_call> is not one
        kind = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
        tokens[token["id"]] = token["content"], kind
    texts, kinds = zip(*(tokens[n] for n in range(len(tokens))), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def read_weights(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Each tensor, under the name that it has in a Llama model."""
    shards = (safetensors.deserialize(path.read_bytes()) for path in sorted(folder.glob("model*.safetensors")))
    for name, tensor in chain.from_iterable(shards):
        raw = np.frombuffer(tensor["data"], np.uint8)
        weights = gguf.dequantize(raw, gguf.GGMLQuantizationType.BF16).reshape(tensor["shape"])
        if "shared_mlp.input_linear" in name:  # Granite stacks two matrices in one
            gate, up = np.split(weights, 2)
            yield name.replace("shared_mlp.input_linear", "mlp.gate_proj"), gate
            yield name.replace("shared_mlp.input_linear", "mlp.up_proj"), up
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def add_weights(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, weights in read_weights(folder):
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not halves
            weights = weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim > 1 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)


def main(model: str, output: str) -> None:
    folder = Path(snapshot_download(model, allow_patterns=FILES))
    config = json.loads((folder / "config.json").read_bytes())
    if config["model_type"] not in FAMILIES or "mamba" in config.get("layer_types", ()):
        sys.exit(f"{model} is neither a SmolLM nor a dense Granite model")
    architecture, splitter = FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(output, architecture)
    add_settings(writer, config)
    add_tokenizer(writer, folder, splitter)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
