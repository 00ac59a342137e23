"""Decodes user-supplied text files. The encoding is always determined by one call to chardet."""

lazy import chardet
lazy from chardet.registry import lookup_encoding

_UNICODE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")


class NotTextError(ValueError):
    """The data is binary, or matches no supported encoding."""


def decode_text(data: bytes, charset: str | None = None) -> str:
    """Return `data` as text, without a byte-order mark. Raise NotTextError as `detect_encoding` does."""
    return data.decode(detect_encoding(data, charset), errors="replace")


def detect_encoding(data: bytes, charset: str | None = None) -> str:
    """Return the name of the codec that decodes `data`. Raise NotTextError if there is none.

    `charset`, declared by a server or a file format, limits the candidates to itself and the Unicode encodings.
    """
    declared = lookup_encoding(charset or "")
    eras = chardet.EncodingEra
    encoding = chardet.detect(
        data,
        max_bytes=len(data) + 1,
        # With the DOS and Mac code pages as candidates, the "€" and "’" of Windows files are misdetected as letters.
        encoding_era=eras.ALL if declared else eras.MODERN_WEB | eras.LEGACY_ISO,
        include_encodings=(*_UNICODE_ENCODINGS, declared) if declared else None,
        no_match_encoding=declared,
        prefer_superset=True,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise NotTextError("data is binary, or matches no supported encoding")
    return encoding
