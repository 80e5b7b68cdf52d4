import base64
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

import distscore as ds
from distscore.report.page import _kind_module

SAMPLES = Path(__file__).parent.parent / "samples"
EXPECTED = {
    "mmd": ("p = ", {"null", "witness"}),
    "groups": ("Of 3 groups", {"matrix"}),
    "sample-score": ("Of 3 reports", {"leaderboard", "profit"}),
    "score": ("&lt;script&gt;alert(1)&lt;/script&gt; ranks first", {"crps", "crps-leaderboard", "crps-map", "ranks"}),
    "debias": ("on known questions", {"estimates", "shading", "sensitivity"}),
    "risk": ("of 20 forecasters", {"shading", "bias", "rmse", "coverage", "histogram"}),
    "convergence": ("The slope", {"convergence"}),
    "incentives": ("Kendall", {"bandwidth", "auuc", "kendall_tau", "kernel-scatter", "binned-scatter"}),
}


@pytest.fixture(scope="module", params=EXPECTED)
def sample(request, tmp_path_factory):
    store = tmp_path_factory.mktemp("result") / "out.zarr"
    return request.param, store, ds.run(SAMPLES / f"{request.param}.toml", output=store)


def tags(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(page)
    return found


def test_the_page_is_self_contained_and_labels_stay_text(sample, command):
    name, store, result = sample
    words, plots = EXPECTED[name]
    assert command("report", store, "-o", "page.html").returncode == 0
    page = Path("page.html").read_text("utf-8")
    assert words in re.search("<h1>(.*)</h1>", page)[1]
    assert set(ds.plots(result)) == plots

    assert "script" not in dict(tags(page))
    links = [attributes[key] for _, attributes in tags(page) for key in ("src", "href") if key in attributes]
    images = [base64.b64decode(link.removeprefix("data:image/svg+xml;base64,"), validate=True) for link in links]
    assert len(images) == len(plots)
    drawn = " ".join(text for image in images for text in ElementTree.fromstring(image).itertext())
    assert ("$a_{$" in drawn) == (name in ("groups", "sample-score", "score", "debias"))


def test_any_selection_has_a_finding_and_plots(sample):
    _, _, result = sample
    for end in (0, -1):
        narrow = result.isel({dim: [end] for dim in result.dims if dim not in ("bin", "lat", "lon")})
        assert _kind_module(narrow).finding(narrow).endswith(".")
        assert ds.plots(narrow)


@pytest.mark.parametrize("sample", ["groups"], indirect=True)
def test_only_a_report_is_replaced_unasked(sample, tmp_path):
    page = tmp_path / "index.html"
    page.write_text("mine")
    with pytest.raises(ds.InputError, match="not a report"):
        ds.write_report(sample[1], page)
    assert page.read_text() == "mine"
    ds.write_report(sample[1], page, overwrite=True)
    ds.write_report(sample[1], page)
    assert "Of 3 groups" in page.read_text()


@pytest.mark.parametrize("sample", ["score"], indirect=True)
def test_one_selected_model_is_not_ranked(sample):
    assert _kind_module(sample[2]).finding(sample[2].isel(model=[1])).startswith("Over 72 cases, the CRPS is")
