"""Makes the converter's PDF the same bytes each time. It writes its fonts in a random order."""

import re

_REFERENCE = re.compile(rb"\b(\d+) 0 R\b")
_FONT_LIST = re.compile(rb"(?:^ */fo\d+ \d+ 0 R\n)+", re.MULTILINE)


def stable_pdf(pdf: bytes) -> bytes:
    """Returns the same document, with its objects numbered in the order they are referred to."""
    end = int(pdf.rsplit(b"startxref", 1)[1].split()[0])
    table, trailer = pdf[end:].split(b"startxref")[0].split(b"trailer")
    starts = sorted(map(int, re.findall(rb"(\d{10}) \d{5} n", table)))
    pieces = (pdf[start:stop] for start, stop in zip(starts, [*starts[1:], end], strict=True))
    objects = dict(piece.split(b" 0 obj", 1) for piece in pieces)
    order: list[bytes] = []

    def new_reference(old: re.Match[bytes]) -> bytes:
        if old[1] not in order:
            order.append(old[1])
        return b"%d 0 R" % (order.index(old[1]) + 1)

    def renumbered(body: bytes) -> bytes:
        head, word, stream = body.partition(b"\nstream\n")
        head = _FONT_LIST.sub(lambda fonts: b"".join(sorted(fonts[0].splitlines(True))), head)
        return _REFERENCE.sub(new_reference, head) + word + stream

    trailer, result, table = renumbered(trailer), pdf[: starts[0]], b"0000000000 65535 f\r\n"
    for number, old in enumerate(order, 1):  # It grows as references are met.
        table += b"%010d 00000 n\r\n" % len(result)
        result += b"%d 0 obj%s" % (number, renumbered(objects[old]))
    size = len(order) + 1
    trailer = re.sub(rb"/Size \d+", b"/Size %d" % size, trailer)
    ending = b"xref\n0 %d\n%strailer%sstartxref\n%d\n%%%%EOF" % (size, table, trailer, len(result))
    return result + ending
