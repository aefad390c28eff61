import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from neurolocus.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("NEUROLOCUS_REAL_DATA")
    if not folder:
        pytest.skip("NEUROLOCUS_REAL_DATA is not set")
    return Path(folder)


@pytest.fixture
def cli(capsys):
    """Run a command; returns its exit status, standard output and standard error."""

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        return (status, *capsys.readouterr())

    return call


@pytest.fixture
def open_report():
    """Open a result folder's report in Chromium. A request or a script error fails the test."""
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    program = program or shutil.which("google-chrome")
    if not program:
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    problems = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)

        def open_(folder):
            url = (Path(folder) / "report.html").as_uri()
            page = browser.new_context(offline=True).new_page()
            page.on("pageerror", problems.append)
            page.on("console", lambda m: m.type == "error" and problems.append(m.text))
            page.on("request", lambda r: r.url.startswith((url, "blob:")) or problems.append(r.url))
            page.goto(url)
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            return page

        yield open_
        browser.close()
    assert not problems
