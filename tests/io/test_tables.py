import gzip
import pickle

import numpy as np
import pandas as pd
import pytest

import distscore as ds
from distscore.io.tables.table import open_table

CLEAN = "site,date,value\n01,2024-01-31,1.5\n02,2024-02-01,\nNA,2024-02-13,-1234.25\n"
EXPECTED = pd.DataFrame(
    {
        "value": [1.5, np.nan, -1234.25],
        "site": ["01", "02", "NA"],
        "date": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-02-13"]),
    }
)


def table(folder, text, name="table.csv", **options):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return open_table(str(folder / name), **options)


def read(opened):
    return opened.frame(["value"], ["site"], ["date"])


def assert_expected(opened):
    pd.testing.assert_frame_equal(read(opened), EXPECTED, check_dtype=False)


def dated(*dates):
    return CLEAN.replace("2024-01-31", dates[0]).replace("2024-02-01", dates[1]).replace("2024-02-13", dates[2])


VARIANTS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "title": "Rain at three sites\n\n" + CLEAN,
    "padded title": "Rain,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n02", "\n\n,,\n  \n02") + "\n\n",
    "padded names": CLEAN.replace("site,date,value", " Site , DATE,Value "),
    "padded cells": CLEAN.replace(",", " , "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "index": "".join(f"{number or ''},{line}\n" for number, line in enumerate(CLEAN.splitlines())),
    "NA": CLEAN.replace("01,\n", "01,NA\n"),
    "minus sign": CLEAN.replace("-1234", "\u22121234"),
    "day first": dated("31/01/2024", "01/02/2024", "13/02/2024"),
    "month first": dated("1/31/24", "2/1/24", "2/13/24"),
    "dots": dated("31.01.2024", "01.02.2024", "13.02.2024"),
    "month names": dated("31 Jan 2024", "1-Feb-24", '"February 13, 2024"'),
    "offsets": dated("2024/01/31", "2024-02-01T00:00:00Z", "2024-02-13T02:00:00+02:00"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(tmp_path, variant):
    assert_expected(table(tmp_path, VARIANTS[variant]))


@pytest.mark.parametrize("name", ["it's [1]*.CSV", "table.csv.gz"])
def test_any_file_name(tmp_path, name):
    opened = table(tmp_path, gzip.compress(CLEAN.encode()) if name.endswith("gz") else CLEAN, name)
    assert_expected(pickle.loads(pickle.dumps(opened)))


def test_parquet_workbooks_and_urls(tmp_path):
    EXPECTED.set_axis([7, 5, 3]).to_parquet(tmp_path / "table.parquet")
    EXPECTED.to_parquet(tmp_path / "folder", partition_cols=["site"])
    EXPECTED.to_excel(tmp_path / "table.xlsx", startrow=2)
    EXPECTED.to_csv("memory://tables/table.csv")
    for place in (
        tmp_path / "table.parquet",
        tmp_path / "folder",
        tmp_path / "table.xlsx",
        "memory://tables/table.csv",
    ):
        assert_expected(open_table(str(place)))
        assert open_table(str(place)).measures() == ["value"]


def test_a_workbook_of_several_sheets_needs_a_name(tmp_path):
    with pd.ExcelWriter(tmp_path / "table.xlsx") as workbook:
        EXPECTED[::2].to_excel(workbook, sheet_name="old")
        pd.Series(["Notes", "See the site."]).to_excel(workbook, sheet_name="notes", index=False)
        EXPECTED.to_excel(workbook, sheet_name="new")
    with pytest.raises(ds.InputError, match=r"several sheets: old, new.*--sheet"):
        open_table(str(tmp_path / "table.xlsx"))
    assert_expected(open_table(str(tmp_path / "table.xlsx"), sheet="new"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("site,date,value\n", "no rows"),
        (CLEAN.replace("1.5", "1.5 mm"), "column 'value' of .* holds \"1.5 mm\", which is not a number"),
        (CLEAN.replace("1.5", '"1,5"'), "--decimal"),
        (CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1234.25", "1.234"), "--decimal"),
        (CLEAN.replace("1.5", "1,5"), "does not have the header's 3 cells: 01,2024-01-31,1,5"),
        (CLEAN + "03,2024", "does not have the header's 3 cells: 03,2024"),
        (dated("01/02/2024", "02/02/2024", "03/02/2024"), "--dates day-first"),
        (dated("45322", "45323", "45335"), "not a date"),
        (CLEAN.partition("\n")[2], "--no-header"),
        (CLEAN.replace("value", "valeu"), "Did you mean 'valeu'"),
        (CLEAN.replace("date", "value"), "2 columns named 'value'"),
        (CLEAN.replace("NA", "Zürich").encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_is_unclear_or_wrong_is_named(tmp_path, text, message):
    with pytest.raises(ds.InputError, match=message):
        read(table(tmp_path, text))


def test_options_settle_what_is_unclear(tmp_path):
    assert_expected(table(tmp_path, CLEAN.replace("1.5", '"1,5"').replace("-1234.25", '"-1234,25"'), decimal=","))
    unclear = table(tmp_path, dated("01/02/2024", "02/02/2024", "03/02/2024"), dates="month-first")
    assert read(unclear).date.dt.month.tolist() == [1, 2, 3]
    assert table(tmp_path, "1,2\n3,4\n", header=False).frame(["1", "2"]).values.tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("where", "sites"),
    [
        (["site=01,NA"], ["01", "NA"]),
        (["Site != 01"], ["02", "NA"]),
        (["value>0"], ["01"]),
        (["date>=2024-02-01", "value!=-1234.25"], ["02"]),
    ],
)
def test_filters(tmp_path, where, sites):
    assert read(table(tmp_path, CLEAN, where=where)).site.tolist() == sites


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("time<=2024-06-30", [0, 1, 2]),
        ("time<=30.06.2024", [0, 1, 2]),
        ("time>2024-06-30", [3, 4]),
        ("time=2024-06", [1, 2]),
        ("time=2024/6", [1, 2]),
        ("time<2024/06/30T19", [0, 1, 2]),
        ("time!=2024", [0, 4]),
        ("time=2023,2024-07-01", [0, 3]),
        ("time<2024-06-30T18:00", [0, 1]),
    ],
)
def test_a_date_stands_for_all_that_it_spans(tmp_path, where, kept):
    times = ["2023-12-31T23:00", "2024-06-01T00:00", "2024-06-30T18:00", "2024-07-01T06:00", "2025-01-01 00:00"]
    text = pd.DataFrame({"time": times, "value": range(5)}).to_csv(index=False)
    assert table(tmp_path, text, where=[where]).frame(["value"]).value.tolist() == kept


@pytest.mark.parametrize(
    ("where", "message"), [("site=1", "Choose from: 01, 02, NA"), ("value>9", "No row"), ("x", "filter")]
)
def test_a_filter_that_picks_nothing_is_an_error(tmp_path, where, message):
    with pytest.raises(ds.InputError, match=message):
        read(table(tmp_path, CLEAN, where=[where]))


def test_names_and_labels_stay_text(tmp_path):
    name, label = 'a"; DROP TABLE t; --', "x' OR '1'='1"
    pd.DataFrame({name: [label, "y"], "value": [1, 2]}).to_csv(tmp_path / "table.csv", index=False)
    assert open_table(str(tmp_path / "table.csv"), where=[f"{name}={label}"]).frame(["value"]).value.tolist() == [1]


@pytest.mark.parametrize(("name", "values"), [("X", range(1, 11)), ("Patient ID", range(90, 0, -9))])
def test_an_index_is_never_taken_for_a_measure(tmp_path, rng, name, values):
    opened = table(tmp_path, pd.DataFrame({name: values, "m1": rng.normal(size=10)}).to_csv(index=False))
    with pytest.raises(ds.InputError, match=f"'{name}' may be an index"):
        opened.measures()
    assert opened.measures(besides=[name]) == opened.matching(["M[0-9]*"]) == ["m1"]


def test_a_merged_label_belongs_to_each_of_its_rows(tmp_path):
    frame = pd.DataFrame({"site": list("aab"), "day": [1, 2, 1], "value": [4, 5, 6]})
    frame.set_index(["site", "day"]).to_excel(tmp_path / "table.xlsx", startcol=1)
    assert open_table(str(tmp_path / "table.xlsx")).frame(texts=["site"]).site.tolist() == list("aab")


def test_a_closing_total_must_be_filtered_out(tmp_path):
    with pytest.raises(ds.InputError, match="--where 'site!=Total'"):
        read(table(tmp_path, CLEAN + "Total,,-1232.75\n"))
    assert_expected(table(tmp_path, CLEAN + "Total,,-1232.75\n", where=["site!=Total"]))


def test_spaces_and_apostrophes_may_group_thousands(tmp_path):
    opened = table(tmp_path, "mass;size\n2 607,5;1\n-1\u202f000\u202f000;5\n12'345;2\n7;9\n")
    assert opened.measures() == ["mass", "size"]
    assert opened.frame(["mass"]).mass.tolist() == [2607.5, -1e6, 12345, 7]


@pytest.mark.parametrize("amount", ["5.1 cm", "5.1cm", "12 kg", "$12.50", "12€", "21°C", "(3.5)"])
def test_a_column_of_amounts_is_not_dropped_in_silence(tmp_path, amount):
    with pytest.raises(ds.InputError, match=r"'price'.* holds amounts"):
        table(tmp_path, f"code,price,size\n4b,{amount},1.5\n7c,{amount},2.5\n").measures()


def test_labels_that_differ_only_in_spelling_get_a_warning(tmp_path, caplog):
    (tmp_path / "t.csv").write_text("site,member,value,observed\nOslo,1,0.5,0.4\nOslo,2,0.7,0.4\noslo,3,0.2,0.4\n")
    file, paid = {"path": tmp_path / "t.csv"}, {"rule": "brier", "risk_aversion": 1}
    for job in [
        {"kind": "mmd", "x": file | {"columns": ["value"]}, "by": "site"},
        {"kind": "score", "forecast": file},
        {"kind": "debias", "reports": file | {"report": "value", "by": "site"}, **paid},
    ]:
        caplog.clear()
        ds.run(job, output=tmp_path / job["kind"])
        assert "'Oslo', 'oslo' differ only in spelling" in caplog.text


def test_dates_without_separators_are_dates(tmp_path):
    opened = table(tmp_path, "date,value\n20231231,1\n20240301,2\n20240331,3\n20240401,4\n", where=["date=2024-03"])
    assert opened.frame(opened.measures()).to_dict("list") == {"value": [2, 3]}
