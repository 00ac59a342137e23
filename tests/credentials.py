"""Invented credentials, generated from fixed seeds so that the repository holds nothing that looks like one."""

import base64
import random
import string
import textwrap

from mnemonic import Mnemonic

BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
HEX = "0123456789abcdef"


def make_token(length, alphabet=string.ascii_letters + string.digits, seed=0):
    """Return `length` random characters of `alphabet`."""
    return "".join(random.Random(f"{seed} {length}").choices(alphabet, k=length))


def make_seed_words(word_count=12, language="english", seed=0):
    """Return the words of a valid BIP-39 phrase."""
    return Mnemonic(language).to_mnemonic(random.Random(seed).randbytes(word_count * 4 // 3)).split()


def make_key_lines(byte_count=1200):
    """Return the body of a PEM block, line by line."""
    return textwrap.wrap(base64.b64encode(random.Random(1).randbytes(byte_count)).decode(), 64)


def to_pem(lines):
    """Return `lines` as a PEM private key."""
    return "\n".join(["-----BEGIN RSA PRIVATE KEY-----", *lines, "-----END RSA PRIVATE KEY-----"])
