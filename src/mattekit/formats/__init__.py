"""Decoding, encoding, metadata and colour profiles."""
