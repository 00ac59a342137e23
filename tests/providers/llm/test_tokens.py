"""Token counting and its estimate."""

import threading

import pytest
import tiktoken
from hypothesis import given, settings
from hypothesis import strategies as st

from backscroll.providers.llm import tokens
from backscroll.providers.llm.tokens import count_tokens, start_loading_encoding


@settings(derandomize=True, max_examples=100)
@given(st.text())
def test_the_estimate_lies_between_a_quarter_of_the_characters_and_the_bytes(text):
    assert len(text) / 4 <= count_tokens(text) <= len(text.encode())


@pytest.mark.parametrize("text", ["如何安装", "ინსტალაცია", "🎉🎉", "0x5f3759df"])
def test_dense_text_is_estimated_at_a_token_a_character_or_more(text):
    assert count_tokens(text) >= len(text) - 1


def test_count_is_estimated_until_the_encoding_is_loaded(monkeypatch):
    download_finished = threading.Event()
    ranks = {bytes([byte]): byte for byte in range(256)}
    byte_encoding = tiktoken.Encoding(
        "bytes", pat_str=".", mergeable_ranks=ranks, special_tokens={"<|endoftext|>": 256}
    )
    monkeypatch.setattr(tokens, "_encoding", None)
    monkeypatch.setattr(tiktoken, "get_encoding", lambda _: download_finished.wait() and byte_encoding)
    loader = start_loading_encoding()
    assert loader.daemon
    assert count_tokens("<|endoftext|>") == 7
    download_finished.set()
    loader.join()
    assert count_tokens("<|endoftext|>") == 13
