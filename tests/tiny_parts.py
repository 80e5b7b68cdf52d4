"""Makes small tables take the paths of large ones."""

from distscore.engine import shuffle
from distscore.io.tables import parquet, parts, text


def make_parts_tiny(monkeypatch, rows=50):
    """Files are cut into parts of about so many rows, and the shuffle into ranges."""
    monkeypatch.setattr(parts, "CHUNK_ROWS", rows)
    monkeypatch.setattr(parts, "CHUNK_CELLS", 16 * rows)
    monkeypatch.setattr(text, "PART_BYTES", 64 * rows)
    monkeypatch.setattr(parquet, "_LARGEST_UNSPLIT_BYTES", 0)
    monkeypatch.setattr(shuffle, "RANGE_BYTES", 400 * rows)
    monkeypatch.setattr(shuffle, "_FEWEST_ROWS_BETWEEN_MARKS", 3)
    monkeypatch.setattr(shuffle, "_MOST_CODED_LABELS", 5)
