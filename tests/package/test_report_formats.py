"""Each format of the report, read back by a real parser or browser."""

import html
import json
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import onnx
import pytest
from markdown_it import MarkdownIt

HOSTILE = "</script><!--<img src=x onerror=\"document.title='owned'\">|`*[a](b)&amp;{{data}}\\"
CONTROLS = "\x1b[2J\n# h\x00"


@pytest.fixture
def hostile(cli):
    model = onnx.load("model.onnx")
    for node in model.graph.node:
        node.name += HOSTILE
    model.graph.node[1].name += CONTROLS
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = HOSTILE
    onnx.save(model, "in.onnx")
    flags = [f"--report=r.{extension}" for extension in ("html", "json", "md", "txt", "mapping")]
    return model, cli("in.onnx", "out.onnx", "--fuse-all", *flags)


def browse(page, expression):
    """Opens the page in Chromium, and returns the value of a JavaScript expression in it."""
    probe = f"<script>document.body.dataset.probe = JSON.stringify((() => {{ {expression} }})())</script>"
    Path("probed.html").write_text(Path(page).read_text() + probe)
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--user-data-dir=browser", "--dump-dom"]
    dom = subprocess.run(["chromium", *flags, Path("probed.html").resolve().as_uri()], capture_output=True, check=True)
    return json.loads(html.unescape(re.search(r'<body data-probe="([^"]*)"', dom.stdout.decode())[1]))


def test_which_files_are_written(cli):
    cli("model.onnx", "a.onnx")
    cli("model.onnx", "b.onnx", "--no-report")
    cli("report", "model.onnx", "--report", "c.JSON")
    assert "must end in" in cli("model.onnx", "d.onnx", "--report", "d.pdf", code=2)
    assert "Not a directory" in cli("model.onnx", "e.onnx", "--report", "model.onnx/e.md", code=2)
    assert "no node is named" in cli("model.onnx", "f.onnx", "--explain", "nothing", code=2)
    assert sorted(os.listdir()) == ["a.fusion.html", "a.onnx", "b.onnx", "c.JSON", "model.onnx", "wrong.onnx"]


def test_json_and_mapping_agree_with_the_models(hostile):
    original, _ = hostile
    report = json.loads(Path("r.json").read_text())
    assert [fate["node"] for fate in report["nodes"]] == [node.name for node in original.graph.node]
    assert report["after"]["file_bytes"] == os.path.getsize("out.onnx")

    outputs = {node.name: node.output for node in onnx.load("out.onnx").graph.node}
    maps = {entry[0].get("output_port_id"): entry for entry in ElementTree.parse("r.mapping").getroot()}
    framework, new = maps["heads"]
    assert framework.get("name") == "split_heads" + HOSTILE
    assert outputs[new.get("name")][int(new.get("output_port_id"))] == "heads"
    assert "erf" not in maps


def test_names_stay_text_in_markdown_and_terminals(hostile):
    rendered = MarkdownIt().enable("table").render(Path("r.md").read_text())
    assert "gelu_erf" + HOSTILE in html.unescape(rendered)
    assert not re.search("<(img|a|em|script|h1|!--)", rendered.replace("<h1>", "<h1 "))
    assert "\x1b" not in Path("r.txt").read_text() + Path("r.md").read_text() + hostile[1]


def test_the_page_draws_searches_and_keeps_names_as_text(hostile):
    page = browse(
        "r.html",
        """const search = document.querySelector("#nodes input");
        search.value = "GELU_ERF";
        search.dispatchEvent(new Event("input"));
        return {
          sections: [...document.querySelectorAll("section")].map((section) => section.id),
          found: [...document.querySelectorAll("#nodes td:first-child")].map((cell) => cell.textContent),
          drawn: [...document.querySelectorAll("#regions svg text")].map((label) => label.textContent),
          images: document.images.length,
        };""",
    )
    assert page["sections"] == ["regions", "unfused", "stops", "nodes", "ops", "passes", "next"]
    assert page["found"] == ["gelu_erf" + HOSTILE]
    assert {"x0", "y0"} <= set(page["drawn"])
    assert page["images"] == 0


def test_the_page_draws_the_time_of_each_layer(cli, hostile):
    cli("in.onnx", "out.onnx", "--fuse-all", "--profile", "--report", "r.html")
    page = browse(
        "r.html",
        """const folded = document.querySelector("#time table").textContent;
        for (const more of document.querySelectorAll("#time table button")) more.click();
        return {
          folded,
          advice: [...document.querySelectorAll("#next pre")].map((command) => command.textContent),
          first: document.querySelector("section").id,
          strips: [...document.querySelectorAll("#time .strip")].map((strip) => strip.firstChild.offsetHeight),
          names: document.querySelector("#time table").textContent,
          images: document.images.length,
        };""",
    )
    assert page["first"] == "time"
    assert len(page["strips"]) == 2 and min(page["strips"]) > 0
    assert page["names"].count(HOSTILE) > page["folded"].count(HOSTILE) > 0
    assert page["advice"] and "onnx-fuse IN OUT --profile" not in page["advice"]
    assert page["images"] == 0


def test_the_page_stays_small_for_50000_nodes(cli, save_model):
    nodes = " ".join(f"v{i + 1} = {'Sin' if i % 9 else 'Hardmax'}(v{i})" for i in range(50_000))
    save_model("long.onnx", f"g (float[8, 64] v0) => (float[8, 64] v50000) {{ {nodes} }}")
    cli("report", "long.onnx", "--fuse-all", "--report", "r.html")
    elements, status = browse(
        "r.html", "return [document.all.length, document.querySelector('#nodes input + span').textContent]"
    )
    assert status == "15 of 50,000 shown"
    assert elements < 3000
