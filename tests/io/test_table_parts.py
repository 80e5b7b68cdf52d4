"""However a text file is cut into parts, each row is read once."""

import csv
import gzip
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

import distscore as ds
from distscore.io.tables import text
from distscore.io.tables.table import open_table

NOTES = st.sampled_from(["plain", "a, b", 'a 6" nail', "two\nlines", "1,2\n3,4\n5", '"\n"', "é"])


def read_in_parts(path, part_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "PART_BYTES", part_bytes)
        reader = open_table(str(path)).reader({"row": "number", "note": "text"})
        chunks = [chunk for part in range(len(reader.parts)) for chunk in reader.chunks(slice(part, part + 1))]
    return [
        row for chunk in chunks for row in zip(chunk.numbers("row"), chunk.labels("note", "text").labels, strict=True)
    ]


@given(
    notes=st.lists(NOTES, min_size=1, max_size=30),
    part_bytes=st.integers(5, 200),
    line_end=st.sampled_from(["\n", "\r\n"]),
    name=st.sampled_from(["table.csv", "table.csv.gz"]),
)
def test_a_cut_may_fall_anywhere(tmp_path_factory, notes, part_bytes, line_end, name):
    rows = list(enumerate(["plain"] * 40 + notes))
    content = io.StringIO()
    csv.writer(content, lineterminator=line_end).writerows([("row", "note"), *rows])
    path, encoded = tmp_path_factory.mktemp("parts") / name, content.getvalue().encode()
    path.write_bytes(gzip.compress(encoded) if name.endswith(".gz") else encoded)
    assert read_in_parts(path, part_bytes) == rows


@pytest.mark.parametrize("part_bytes", [1000, 10**6])
def test_a_quote_that_is_never_closed_loses_no_row(tmp_path, part_bytes):
    notes = ['"approx' if row == 2500 else "fine" for row in range(5000)]
    (tmp_path / "table.csv").write_text("row,note\n" + "".join(f"{row},{note}\n" for row, note in enumerate(notes)))
    with pytest.raises(ds.InputError, match=r"never closed.*2500,approx"):
        read_in_parts(tmp_path / "table.csv", part_bytes)


def test_the_limit_on_columns(tmp_path):
    def write(columns):
        lines = [",".join(f"m{number}" for number in range(columns)), ",".join(["1.5"] * columns)]
        (tmp_path / "table.csv").write_text("\n".join(lines))
        return str(tmp_path / "table.csv")

    assert len(open_table(write(20_000)).columns) == 20_000
    with pytest.raises(ds.InputError, match="20,001 columns, and the limit is 20,000"):
        open_table(write(20_001))
