"""Text processing: decoding, tokenization, names, periods and word lists."""
