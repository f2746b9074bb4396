"""Convert a SmolLM checkpoint from safetensors to an 8-bit GGUF file, without torch.

llama.cpp splits text by a rule that it knows by name, so a model of another family would load and
then read its prompts wrongly. `check` therefore refuses all but what is known to convert exactly.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray
from tqdm import tqdm

from collector.errors import SettingsError
from collector.jsonio import Json

_SMOLLM_SPLITTING = [("Digits", True), ("ByteLevel", None)]


def unsupported(name: str, cause: str) -> SettingsError:
    return SettingsError(
        f"Cannot convert {name}: {cause}. Only the SmolLM and SmolLM2 families are converted. "
        "Pass a GGUF build of it as --model: a file, or a Hub name such as OWNER/NAME-GGUF."
    )


def check(name: str, config: Json, tokenizer: Json) -> None:
    if config.get("model_type") != "llama":
        raise unsupported(name, f"its architecture is {config.get('model_type')}")
    for feature in ("rope_scaling", "attention_bias", "mlp_bias", "quantization_config"):
        if config.get(feature):
            raise unsupported(name, f"it uses {feature}")
    if _rope(config).get("rope_type", "default") != "default":
        raise unsupported(name, "it uses rope_scaling")
    steps = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    if [(step["type"], step.get("individual_digits")) for step in steps] != _SMOLLM_SPLITTING:
        raise unsupported(name, "its tokenizer is not SmolLM's")


def _rope(config: Json) -> Json:
    """transformers 5 saves these values in a block of their own."""
    return config.get("rope_parameters") or config


def convert(source: Path, target: Path) -> None:
    """`target` appears whole or not at all. The caller keeps other writers away."""
    config = json.loads((source / "config.json").read_bytes())
    draft = target.with_suffix(".draft")
    writer = gguf.GGUFWriter(draft, "llama")
    try:
        _describe_model(writer, config)
        _describe_tokenizer(writer, source, config["vocab_size"])
        _add_tensors(writer, source, config)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _describe_model(writer: gguf.GGUFWriter, config: Json) -> None:
    heads = config["num_attention_heads"]
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    writer.add_rope_freq_base(_rope(config)["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(writer: gguf.GGUFWriter, source: Path, size: int) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    tokens = [(f"[PAD{index}]", gguf.TokenType.UNUSED) for index in range(size)]
    for text, index in tokenizer["model"]["vocab"].items():
        tokens[index] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)


def _add_tensors(writer: gguf.GGUFWriter, source: Path, config: Json) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, kind, stored in tqdm(list(_stored_tensors(source)), "Converting to GGUF", unit="tensor"):
        values = gguf.dequantize(stored, kind)
        if count := heads.get(name.split(".")[-2]):
            # RoPE pairs row i of a head with row i + half in transformers, and with row i + 1 in llama.cpp.
            values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
        kind = GGMLQuantizationType.Q8_0 if values.ndim == 2 else GGMLQuantizationType.F32
        new_name = names.get_name(name, try_suffixes=[".weight"]) or name
        writer.add_tensor(new_name, gguf.quantize(values, kind), raw_dtype=kind)


def _stored_tensors(source: Path) -> Iterator[tuple[str, GGMLQuantizationType, NDArray[Any]]]:
    """Each tensor's bytes, mapped and not read. The safetensors package gives numpy no bfloat16."""
    for path in sorted(source.glob("model*.safetensors")):
        data = np.asarray(np.memmap(path, np.uint8, "r"))
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        for name, entry in json.loads(data[8:start].tobytes()).items():
            if name != "__metadata__":
                begin, end = entry["data_offsets"]
                rows = data[start + begin : start + end].reshape(*entry["shape"][:-1], -1)
                yield name, GGMLQuantizationType[entry["dtype"]], rows
