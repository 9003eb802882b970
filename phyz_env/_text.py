"""Turns the bytes of a user's file into text."""

from bs4 import UnicodeDammit


def decoded(data: bytes) -> str:
    """Reads UTF-8, Latin-1, or what a byte-order mark names, such as the UTF-16 that Windows PowerShell writes."""
    return str(UnicodeDammit(data, user_encodings=["utf-8", "latin-1"]).unicode_markup) if data else ""
