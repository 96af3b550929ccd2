"""Shortening text that is yet to be masked. The dots tell the masker that a secret may be cut."""


def start_of(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def end_of(text: str, most: int) -> str:
    return text if len(text) <= most else "…" + text[1 - most :]


def ends_of(text: str, most: int, mark: str = "… [{:,} characters are cut here] …") -> str:
    if (excess := len(text) - most) <= 0:
        return text
    return text[: most // 2] + mark.format(excess) + text[-(most // 2) :]
