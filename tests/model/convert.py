"""convert.py NAME FILE: downloads a model of the Llama architecture from Hugging Face, and writes it as GGUF."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401. Importing it teaches numpy the type bfloat16.
import numpy
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

name, output = sys.argv[1:]


def read_json(file: str) -> dict:
    return json.loads(Path(hf_hub_download(name, file)).read_text(encoding="utf-8"))


def interleave_halves(weights: numpy.ndarray, heads: int) -> numpy.ndarray:
    """llama.cpp rotates neighbouring rows of a head together, and the original pairs rows of its two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


config, tokenizer = read_json("config.json"), read_json("tokenizer.json")
writer = gguf.GGUFWriter(output, "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_head_count(config["num_attention_heads"])
writer.add_head_count_kv(config["num_key_value_heads"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])

vocabulary = tokenizer["model"]["vocab"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_add_bos_token(False)
writer.add_chat_template(read_json("tokenizer_config.json")["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for key, weights in load_file(hf_hub_download(name, "model.safetensors")).items():
    weights = weights.astype(numpy.float32)
    if "q_proj" in key:
        weights = interleave_halves(weights, config["num_attention_heads"])
    if "k_proj" in key:
        weights = interleave_halves(weights, config["num_key_value_heads"])
    stored = weights.astype(numpy.float16) if weights.ndim > 1 else weights
    writer.add_tensor(names.get_name(key, try_suffixes=(".weight",)), stored)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
