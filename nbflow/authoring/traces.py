"""Recognising what is left of a text after code has split it, joined it or changed its case.

To run as code, a value must keep its punctuation, or the spaces between its words. So a trace is a
word with a special character beside it, two words with a space between them, or an operator that
is a word by itself.
"""

import re
from collections.abc import Iterable, Iterator

Span = tuple[int, int]

_GAP = re.compile(r"(?<![^\W_])([^\W_]*+)([\W_]+)(?=([^\W_]*))")
_SPECIAL = re.compile(r"""[;&|$()<>'"`\\\n{}\[\]#]|--|/\*""")
_LONE_OPERATOR = re.compile(r"(?:^|\s)[;&|<>]+(?!\S)")


class Traces:
    def __init__(self, texts: Iterable[str]) -> None:
        self._known = {
            trace for text in texts for gap in _GAP.finditer(folded(text)) for trace, _ in _at(gap)
        }

    def find(self, text: str) -> Iterator[Span]:
        for gap in _GAP.finditer(folded(text)) if self._known else ():
            # Words that code has quoted one by one no longer stand in a row.
            found = (each for each in _at(gap) if each[0][1] != " " or gap[2].count("'") < 2)
            if spans := [span for trace, span in found if trace in self._known]:
                yield min(start for start, _ in spans), max(end for _, end in spans)


def _at(gap: re.Match[str]) -> Iterator[tuple[tuple[str, str, str], Span]]:
    before, between, after = gap.groups()
    if before and after and re.search(r"\s", between):
        yield (before, " ", after), (gap.start(), gap.end(3))
    for operator in _LONE_OPERATOR.finditer(gap.string, gap.start(2), gap.end(2) + 1):
        yield ("", operator[0].strip(), ""), operator.span()
    for special in _SPECIAL.finditer(gap.string, *gap.span(2)):
        if before:
            yield (before, special[0], ""), (gap.start(), special.end())
        if after:
            yield ("", special[0], after), (special.start(), gap.end(3))


def folded(text: str) -> str:
    """In lower case, with each character still in its place."""
    return text.replace("İ", "i").lower()


def cut(text: str, spans: Iterable[Span]) -> list[str]:
    """The text outside the spans and within them, by turns. Spans that overlap make one."""
    edges = [0]
    for start, end in sorted(spans):
        if len(edges) > 1 and start < edges[-1]:
            edges[-1] = max(edges[-1], end)
        else:
            edges += [start, end]
    return [text[start:end] for start, end in zip(edges, [*edges[1:], None], strict=True)]
