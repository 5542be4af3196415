"""Usage: smollm_to_gguf.py CHECKPOINT OUT.gguf. Converts a SmolLM2 checkpoint for llama-server, without PyTorch."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np

folder, out = map(Path, sys.argv[1:])
config, tokenizer, chat = (
    json.loads((folder / f"{name}.json").read_text()) for name in ["config", "tokenizer", "tokenizer_config"]
)
heads, key_heads = config["num_attention_heads"], config["num_key_value_heads"]

writer = gguf.GGUFWriter(out, "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_head_count(heads)
writer.add_head_count_kv(key_heads)
writer.add_rope_freq_base(config["rope_theta"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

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
writer.add_chat_template(chat["chat_template"])

file = np.memmap(folder / "model.safetensors", mode="r")
start = 8 + int(file[:8].view("<u8")[0])
index = json.loads(file[8:start].tobytes())
index.pop("__metadata__", None)
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, tensor in index.items():
    assert tensor["dtype"] == "BF16", name
    first, last = tensor["data_offsets"]
    halves = file[start + first : start + last].view("<u2")
    weights = (halves.astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
    # llama.cpp rotates neighbouring pairs, and the checkpoint rotates halves.
    if count := {"q_proj": heads, "k_proj": key_heads}.get(name.split(".")[-2]):
        weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
    writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
