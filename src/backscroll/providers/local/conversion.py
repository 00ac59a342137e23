"""Fetches a BERT or XLM-RoBERTa model from the Hugging Face hub and converts it to CTranslate2 in int8, once."""

import json
import logging
import os
import shutil
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from ctranslate2.specs import common_spec
from filelock import FileLock
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError
from numpy.typing import NDArray
from safetensors import safe_open

Weights = dict[str, NDArray[np.float32]]


def convert_model(name: str, directory: Path) -> None:
    """Download and convert the model `name`, and create `directory` from it atomically, unless that exists."""
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if directory.exists():
            return
        # One write, because two models are fetched at once.
        sys.stderr.write(f"Downloading the model {name} (once)…\n")
        # Bypass the hub's cache, which would keep the original files and partial downloads indefinitely.
        staging_directory = Path(f"{directory}.partial")
        download_directory, model_directory = staging_directory / "downloads", staging_directory / "model"
        shutil.rmtree(staging_directory, ignore_errors=True)
        model_directory.mkdir(parents=True)
        try:
            _write_model(lambda file: Path(hf_hub_download(name, file, local_dir=download_directory)), model_directory)
            # Without fsync, a power failure could leave a directory that only looks complete.
            for path in model_directory.iterdir():
                with path.open("rb") as file:
                    os.fsync(file)
            model_directory.rename(directory)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def _write_model(download_file: Callable[[str], Path], directory: Path) -> None:
    """Write the converted model, its tokenizer, and its classifier head or pooling config to `directory`."""
    config = json.loads(download_file("config.json").read_bytes())
    if config["model_type"] not in ("bert", "xlm-roberta"):
        raise ValueError(f"it is of type {config['model_type']}, and only bert and xlm-roberta are supported")
    weights = _read_weights(download_file("model.safetensors"))
    spec = _build_model_spec(config, weights)
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(directory))
    try:
        # It takes a sixth of the memory of the same model's tokenizer.json.
        shutil.copy(download_file("sentencepiece.bpe.model"), directory)
    except RemoteEntryNotFoundError:
        shutil.copy(download_file("tokenizer.json"), directory)
    if "classifier.out_proj.weight" in weights:
        np.savez(
            directory / "head.npz",
            weight=weights["classifier.out_proj.weight"],
            bias=weights["classifier.out_proj.bias"],
        )
    else:
        shutil.copy(download_file("1_Pooling/config.json"), directory / "pooling.json")


def _read_weights(file: Path) -> Weights:
    """Return the tensors of a safetensors `file` as float32, keyed by name without the architecture prefix."""
    import ml_dtypes  # noqa: F401  (registers NumPy's bfloat16, which newer models are saved in)

    with safe_open(file, framework="numpy") as tensors:
        return {
            key.removeprefix("roberta.").removeprefix("bert."): tensors.get_tensor(key).astype(np.float32, copy=False)
            for key in tensors.keys()  # noqa: SIM118
        }


def _build_model_spec(config: dict[str, Any], weights: Weights) -> specs.TransformerEncoderModelSpec:
    """Return the CTranslate2 spec of the encoder with the Hugging Face `config` and `weights`."""

    def set_linear(target: Any, *names: str) -> None:
        target.weight = np.concatenate([weights[f"{name}.weight"] for name in names])
        target.bias = np.concatenate([weights[f"{name}.bias"] for name in names])

    def set_layer_norm(target: Any, name: str) -> None:
        target.gamma, target.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=common_spec.Activation.GELU,
        layernorm_embedding=True,
    )
    encoder.scale_embeddings = False
    encoder.embeddings[0].weight = weights["embeddings.word_embeddings.weight"]
    first_position = 2 if config["model_type"] == "xlm-roberta" else 0
    # Every token has type 0 here, so that embedding is folded into the positions.
    encoder.position_encodings.encodings = (
        weights["embeddings.position_embeddings.weight"][first_position:]
        + weights["embeddings.token_type_embeddings.weight"][0]
    )
    set_layer_norm(encoder.layernorm_embedding, "embeddings.LayerNorm")
    for index, layer in enumerate(encoder.layer):
        prefix = f"encoder.layer.{index}"
        set_linear(
            layer.self_attention.linear[0], *(f"{prefix}.attention.self.{part}" for part in ("query", "key", "value"))
        )
        set_linear(layer.self_attention.linear[1], f"{prefix}.attention.output.dense")
        set_layer_norm(layer.self_attention.layer_norm, f"{prefix}.attention.output.LayerNorm")
        set_linear(layer.ffn.linear_0, f"{prefix}.intermediate.dense")
        set_linear(layer.ffn.linear_1, f"{prefix}.output.dense")
        set_layer_norm(layer.ffn.layer_norm, f"{prefix}.output.LayerNorm")

    is_classifier = "classifier.dense.weight" in weights
    spec = specs.TransformerEncoderModelSpec(encoder, pooling_layer=is_classifier)
    if is_classifier:
        set_linear(spec.pooler_dense, "classifier.dense")
    spec.config.layer_norm_epsilon = config["layer_norm_eps"]
    # We pass token ids, so the vocabulary only has to be of the right size.
    spec.register_vocabulary([str(token) for token in range(len(encoder.embeddings[0].weight))])
    spec.config.unk_token = "0"
    return spec


if __name__ == "__main__":
    # The hub client reports every retry. The one line below is enough.
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    try:
        convert_model(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:  # The hub client and the converter raise many unrelated types.
        print(str(error).strip().partition("\n")[0] or type(error).__name__)
