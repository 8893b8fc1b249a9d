"""A script that decompresses a LAZ file on its standard input to LAS point records. It fails on a false count."""

import io
import sys
from contextlib import suppress

import lazrs

_BATCH_POINTS = 10_000
_LAYERED_COMPRESSOR = 3  # The compressor of LAS 1.4's point formats.
_MAX_PADDING = 8


def decompress(data: bytes, layout: bytes, start: int, count: int) -> None:
    """`layout` is the header's LASzip record, and `start` the offset of the points."""
    source, vlr = io.BytesIO(data), lazrs.LazVlr(layout)
    source.seek(start)
    chunks = lazrs.read_chunk_table(source, vlr)
    offset, chunk_total = start + 8, 0
    for _, size in chunks:
        count_at = offset + vlr.item_size()  # A layered chunk gives its count after its first point.
        chunk_total += int.from_bytes(data[count_at : count_at + 4], "little") if size > vlr.item_size() else 0
        offset += size
    if layout[0] == _LAYERED_COMPRESSOR and chunk_total != count:
        sys.exit(1)

    source.seek(start)
    decompressor = lazrs.LasZipDecompressor(source, layout)
    source.truncate(offset)  # Too high a count would take the table of chunks for points.
    for first in range(0, count, _BATCH_POINTS):
        decompressor.decompress_many(records := bytearray(min(_BATCH_POINTS, count - first) * vlr.item_size()))
        sys.stdout.buffer.write(records)
    with suppress(OSError, lazrs.LazrsError):
        decompressor.read_raw_bytes_into(bytearray(_MAX_PADDING + 1))
        sys.exit(int(layout[0] != _LAYERED_COMPRESSOR))  # Too low a count leaves bytes over.


if __name__ == "__main__":
    decompress(sys.stdin.buffer.read(), bytes.fromhex(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
