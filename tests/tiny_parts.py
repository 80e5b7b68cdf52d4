"""Makes small tables take the paths of large ones."""

from distscore.engine import shuffle
from distscore.io.tables import parquet, parts, text


def make_units_tiny(monkeypatch, rows=50):
    """Plans cut files into units of about so many rows. A worker that is not patched runs them to the same bits."""
    monkeypatch.setattr(parts, "CHUNK_CELLS", 16 * rows)
    monkeypatch.setattr(text, "PART_BYTES", 64 * rows)
    monkeypatch.setattr(parquet, "_LARGEST_UNSPLIT_BYTES", 0)
    monkeypatch.setattr(shuffle, "RANGE_BYTES", 400 * rows)


def make_parts_tiny(monkeypatch, rows=50):
    """Within the units too, rows come in small chunks, and runs have many marks."""
    make_units_tiny(monkeypatch, rows)
    monkeypatch.setattr(parts, "CHUNK_ROWS", rows)
    monkeypatch.setattr(shuffle, "_FEWEST_ROWS_BETWEEN_MARKS", 3)
    monkeypatch.setattr(shuffle, "_MOST_CODED_LABELS", 5)
