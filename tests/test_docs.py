"""The manual's examples: all commands parse, and the tutorial runs."""

import ast
import inspect
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from image_files import nifti

import neurolocus
from neurolocus.cli import _app
from neurolocus.methods.inputs import Options

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("neurolocus")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_use_options_that_exist_and_links_lead_somewhere(page):
    for arguments in commands(page):
        _app(arguments).parse_args(arguments, exit_on_error=False, print_error=False)
    for call in ast.walk(ast.parse("".join(blocks(page, "python")))):
        if isinstance(call, ast.Call) and re.fullmatch(r"neurolocus\.\w+", ast.unparse(call.func)):
            known = {*inspect.signature(getattr(neurolocus, call.func.attr)).parameters}
            if call.func.attr != "simulate":
                assert {k.arg for k in call.keywords} <= known | Options.__optional_keys__
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def write_study(folder):
    """Twelve people, in whom hard blocks couple the first five of 18 regions."""
    rng, volumes = np.random.default_rng(0), 160
    raw, derived = folder / "study", folder / "study/derivatives"
    nifti(folder / "atlas.nii.gz", np.arange(1, 19, dtype=np.int16).reshape(3, 3, 2))
    events = pd.DataFrame({"onset": np.arange(8) * 40, "duration": 30})
    events["trial_type"] = ["easy", "hard"] * 4
    hard = np.roll(np.arange(volumes) // 20 % 2, 2)
    for number in range(1, 13):
        name = f"sub-{number:02}/func/sub-{number:02}_task-memory"
        for root in (raw, derived / "fmriprep", derived / "xcp_d"):
            (root / name).parent.mkdir(parents=True)
        events.to_csv(raw / f"{name}_events.tsv", sep="\t", index=False)
        series = rng.normal(1000, 1, (18, volumes))
        series[:5] += 2 * hard * rng.normal(size=volumes)
        bold = derived / f"fmriprep/{name}_space-MNI152NLin2009cAsym_desc-preproc_bold"
        nifti(f"{bold}.nii.gz", series.reshape(3, 3, 2, volumes), tr=2.0)
        Path(f"{bold}.json").write_text(json.dumps({"RepetitionTime": 2.0}))
        columns = [f"{kind}_{axis}" for kind in ("trans", "rot") for axis in "xyz"]
        columns += ["csf", "white_matter", "global_signal", "framewise_displacement"]
        confounds = pd.DataFrame(rng.uniform(0, 0.2, (volumes, 10)), columns=columns)
        confounds.to_csv(
            derived / f"fmriprep/{name}_desc-confounds_timeseries.tsv", sep="\t", index=False
        )
        matrix = pd.DataFrame(series.T).add_prefix("area_").corr().rename_axis("Node")
        matrix.to_csv(derived / f"xcp_d/{name}_seg-A_stat-pearsoncorrelation_relmat.tsv", sep="\t")
    people = pd.DataFrame({"ID": range(1, 13), "group": ["control", "patient"] * 6})
    people.to_csv(folder / "people.csv", index=False)


def test_the_tutorial_finds_what_was_planted(cli, tmp_path, monkeypatch):
    write_study(tmp_path)
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs/tutorial.md"
    for arguments in commands(page):
        status, _, error = cli(*arguments)
        assert status == 0, error
    exec(blocks(page, "python")[0], {})
    found = neurolocus.load("found")
    assert {1, 2, 3, 4, 5} <= set(found.significant["core"])
    assert found.components.equals(neurolocus.load("found-in-python").components)


def test_the_librarys_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks(ROOT / "docs/python.md", "python")[0], {})
    assert (tmp_path / "found/report.html").exists()
