"""Short texts as they arrive from a word processor, a web page or another keyboard."""

import re
import unicodedata

_QUOTES = "'\"`\u2018\u2019\u201c\u201d"


def plain(text: str) -> str:
    """With ordinary digits, dashes and spaces, and without quotes around it."""
    text = re.sub("[\u2010-\u2015\u2212]", "-", unicodedata.normalize("NFKC", text))
    return " ".join(re.sub("[\u200b\ufeff]", "", text).split()).strip(_QUOTES + " ")
