"""The worked example, its records against their schemas, and its report."""

import json

import jsonschema
import pytest
from report_helpers import MODELS, PROMPT, text_of, traffic_example, tree_of
from traffic_helpers import edited, rollout_of, write_tracks

from pedra_fast import traffic
from pedra_fast.traffic.records.files import RECORDS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return traffic_example(tmp_path_factory).parent


def test_every_record_fits_its_schema(folder):
    files = [*folder.glob("results/*.jsonl"), folder / "samples.jsonl"]
    records = [json.loads(line) for file in files for line in file.read_text().splitlines()[:20]]
    records += [json.loads(file.read_text()) for file in folder.glob("scene-1/*.json")]
    assert {record["record"] for record in records} == set(RECORDS) - {"experiment", "ratings"}
    checkers = {name: jsonschema.Draft202012Validator(traffic.schema(name)) for name in RECORDS}
    for record in records:
        checkers[record["record"]].validate(record)
    scenario = records[-1]
    scenario["actors"][0]["box"][0] = 640
    faults = checkers["scenario"].iter_errors(scenario | {"horizn": 8})
    assert {fault.validator for fault in faults} == {"maximum", "additionalProperties"}


def test_the_report_has_every_table_and_overlays(folder, pedra):
    page = folder / "again.html"
    assert pedra("report", folder / "results", "--out", page)[0] == 0
    assert page.read_bytes() == (folder / "report.html").read_bytes()
    tree = tree_of(page)
    titles = " ".join(text_of(element) for element in tree.iter("summary"))
    assert all(f"(table {number})" in titles for number in (3, 4, 13, 14, 15, 16, 17))
    panels = tree.findall(".//article")
    assert len(panels) == 24 and all(panel.find(".//polyline") is not None for panel in panels)
    assert all("Automatic verdict" in text_of(panel) for panel in panels)
    assert (
        tree.find(".//polygon[@class='corridor']") is not None and tree.find(".//image") is not None
    )


def test_the_summary_reflects_the_injected_faults(folder):
    careful, careless = traffic.summarize(folder / "results")["generators"]
    rates = {name: variant["success"]["value"] for name, variant in careful["variants"].items()}
    assert rates["direct"] < rates["full"] > careless["variants"]["full"]["success"]["value"]
    removal, insertion, _ = careful["pairs"].values()
    assert removal["entry_change"]["value"] < -1 < 1 < insertion["entry_change"]["value"]
    assert careless["failures"]["failed_call"] == 1


def test_user_text_is_escaped(scenarios):
    name = MODELS[0]
    edited(
        scenarios / "alone.json", {"id": PROMPT[:90], "actors.0.id": name, "program.0.actor": name}
    )
    output = write_tracks(scenarios / "a.txt", rollout_of("alone", "wrong_exit"))
    traffic.verify(
        output, scenario=scenarios / "alone.json", model="=1+" + name, out=scenarios / "r"
    )
    (scenarios / "alone.png").unlink()
    traffic.summarize(scenarios / "r", report=scenarios / "a.html", tables=scenarios / "t")
    tree = tree_of(scenarios / "a.html")
    assert not {"script", "img", "image"} & {element.tag for element in tree.iter()}
    assert f"{name} takes" in text_of(tree.find(".//article"))
    assert "'=1+" in (scenarios / "t/models.csv").read_text()
