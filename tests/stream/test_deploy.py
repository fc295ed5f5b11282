"""The files in deploy/, as far as each can be checked without installing it."""

import functools
import http.server
import re
import shlex
import shutil
import subprocess
import sys
import threading
import tomllib

import numpy as np
import pytest
import soundfile

from tests import kit
from tests.stream.standins import in_chunks
from wakeheads import Detector
from wakeheads.cli import build_parser

DEPLOY = kit.ROOT / "deploy"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")


def test_the_short_example_needs_none_of_our_code(demo, speech):
    source = (DEPLOY / "detect.py").read_text()
    assert len(source.splitlines()) < 20 and "wakeheads" not in source
    run = subprocess.run([sys.executable, DEPLOY / "detect.py", demo], input=speech[0].tobytes(), capture_output=True)
    expected = Detector(demo).process(speech[0])
    assert [line.split()[0] for line in run.stdout.decode().splitlines()] == [hit.keyword for hit in expected]


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
@pytest.mark.skipif(not (DEPLOY / "web/node_modules").is_dir(), reason="run `npm install` in deploy/web")
def test_the_page_hears_a_recording_as_its_microphone(demo, speech, tmp_path):
    from playwright.sync_api import expect, sync_playwright

    said = in_chunks(Detector(demo), speech[0][:64_000], 1280)
    samples = np.concatenate([speech[0][: round((said[1].time + 0.5) * 16_000)], np.zeros(8000, np.int16)])
    soundfile.write(tmp_path / "microphone.wav", samples, 16_000)
    (tmp_path / "other.onnx").write_text("not a detector")
    flags = ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream", "--disable-quic"]
    flags.append(f"--use-file-for-fake-audio-capture={tmp_path / 'microphone.wav'}")
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=DEPLOY / "web")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as site, sync_playwright() as playwright:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        try:
            page = playwright.chromium.launch(executable_path=CHROMIUM, args=flags).new_page()
            page.set_default_timeout(patience := 120_000)
            page.goto(f"http://127.0.0.1:{site.server_port}/")
            page.set_input_files("#model", tmp_path / "other.onnx")
            expect(page.locator("#status")).to_contain_text("not a detector", timeout=patience)
            page.set_input_files("#model", demo)
            page.click("#listen")
            page.wait_for_selector("#detections li:nth-child(2)")
            page.click("#listen")
            expect(page.locator("#status")).to_have_text("Ready for <COMPUTER>, <JARVIS>.", timeout=patience)
            assert all(text.startswith("<COMPUTER> ") for text in page.locator("#detections li").all_inner_texts())
        finally:
            site.shutdown()


def test_the_small_install_is_the_same_package_without_torch():
    whole, small = (tomllib.loads((folder / "pyproject.toml").read_text())["project"] for folder in (kit.ROOT, DEPLOY))
    for field in ("name", "version", "requires-python", "scripts"):
        assert small[field] == whole[field]
    extras = whole["optional-dependencies"]
    assert set(small["dependencies"]) < {*whole["dependencies"], *extras["serve"], *extras["microphone"]}
    assert not any(name.startswith("torch") for name in small["dependencies"])


def test_the_service_and_the_container_start_the_server_on_loopback():
    unit, dockerfile = (DEPLOY / "wakeheads.service").read_text(), (DEPLOY / "Dockerfile").read_text()
    started = shlex.split(re.search(r"^ExecStart=(.*) \$OPTIONS$", unit, re.M)[1])
    entry = re.findall(r'"(.*?)"', re.search(r"^ENTRYPOINT .*", dockerfile, re.M)[0])
    for command in (started, entry):
        assert build_parser().parse_args(command[1:]).uri.startswith("tcp://127.0.0.1:")
    packed = tomllib.loads((DEPLOY / "pyproject.toml").read_text())["tool"]["hatch"]["build"]["targets"]["wheel"]
    copied = re.findall(r"^COPY (\S+) /source/\1$", dockerfile, re.M)
    assert set(copied) == {"deploy/pyproject.toml", *(path.removeprefix("../") for path in packed["force-include"])}
    let_in = (DEPLOY / "Dockerfile.dockerignore").read_text().split()
    assert all((kit.ROOT / path).exists() and f"!{path}" in let_in for path in copied)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_takes_the_unit_and_rates_it_well_confined(tmp_path):
    unit = tmp_path / "wakeheads.service"
    unit.write_text((DEPLOY / unit.name).read_text().replace("/opt/wakeheads/bin/wakeheads", sys.executable))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert verified.returncode == 0 and unit.name not in verified.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit], check=True)
