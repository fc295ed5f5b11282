"""A sweep's tables, plots and page, from score files whose every figure is known."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from tests import kit
from wakeheads.data.keywords import Keyword
from wakeheads.data.lists import read_keys, read_list
from wakeheads.errors import InputError
from wakeheads.metrics import Tail
from wakeheads.sweep import results
from wakeheads.sweep.recipe import Recipe
from wakeheads.sweep.report import det, sentences

CHROMIUM = shutil.which("chromium")
ODD = "a&<b>\"'%_é"  # Starts every key.
WORDS, EACH, FRAMES = ("<ONE>", "<TWO>"), 20, 200
BUDGET = 50  # Each keyword has 40 negatives of 2 s, so this allows one alarm.
TAIL = Tail(hours=10, logits=(-1.0, 0.0, 1.0), rates=(500.0, 50.0, 5.0), errors=(0.5, 0.5, 0.5))


def key(clip):
    return f"{ODD}{clip}"


def peaks(column, misses):
    """Two fillers are false alarms, at 0.95 and 0.6. The tight point lets every hit through; the paper's, at 0.95, all
    but one."""
    found = np.zeros(3 * EACH)
    found[column * EACH :][:EACH] = [*np.linspace(0.1, 0.2, misses), 0.7, *[0.99] * (EACH - misses - 1)]
    found[-2:] = 0.6, 0.95
    return found


@pytest.fixture(scope="module")
def test_list(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    audio = kit.clip_row(folder / "clip.wav", kit.sound(np.random.default_rng(0), FRAMES / 100))
    labels = np.repeat([*WORDS, "<FILLER>"], EACH).tolist()
    rows = [audio | {"key": key(i), "txt": txt, "room": ["near", "far"][i % 2]} for i, txt in enumerate(labels)]
    return read_list(kit.write_rows(folder / "test.list", rows))


def systems_with(folder, misses):
    """`misses` has each seed's count for each keyword, by variant."""
    systems = []
    for column, word in enumerate(WORDS):
        for variant, seeds in misses.items():
            for seed, count in enumerate(seeds):
                path = folder / f"{variant}_{column}_{seed}.score"
                lines = (f"{'0 ' * 150}{peak:.6f}{' 0' * (FRAMES - 151)}" for peak in peaks(column, count))
                path.write_text("".join(f"{key(i)} {word} {line}\n" for i, line in enumerate(lines)), "utf-8")
                head = {} if variant == "baseline" else {"loss": "ce", "seed": seed, "gate": 0.15}
                named = {"name": path.stem, "keyword": Keyword(word, column), "variant": variant}
                systems.append(results.Scored(**named, **head, score_file=path, tail=TAIL))
    return systems


def findings_with(folder, test_list, **misses):
    recipe = Recipe("toy", fa_target=BUDGET)
    return results._evaluate(recipe, systems_with(folder, misses), {"full": test_list}, 0.01, workers=1)


def write(folder, test_list, misses, notes=(), **entries):
    recipe = Recipe("toy", **{"fa_target": BUDGET, **entries})
    systems = systems_with(folder, misses)
    results.write_results(folder, recipe, systems, {"full": test_list}, notes=notes, frame_seconds=0.01, workers=1)
    return folder


@pytest.fixture(scope="module")
def work(tmp_path_factory, test_list):
    return write(tmp_path_factory.mktemp("work"), test_list, {"baseline": [9], "v1": [1, 3], "v3": [4, 4]}, by="room")


@pytest.mark.parametrize(
    ("heads", "said"),
    [
        (
            {"v1": [1, 3], "v3": [4]},
            r"the best of 2 heads, v1 ce, misses 10.0% of 40 keyword clips where the baseline misses 45.0%:"
            r" a gain of 35.0 points \(95% interval \S+ to \S+, p = \S+\), which",
        ),
        ({"v1": [8]}, r"the one head, v1 ce, misses 40.0% .* a gain of 5.0 points .*, which could be chance\.$"),
        ({"v1": [10]}, r"the one head, .* a gain of -5.0 points .*, so the baseline is not beaten\.$"),
        ({}, r"the baseline misses 45.0% of 40 keyword clips \(95% interval"),
    ],
)
def test_the_verdict_is_one_sentence(tmp_path, test_list, heads, said):
    verdict = sentences.verdict(findings_with(tmp_path, test_list, baseline=[9], **heads))
    assert re.match(f"At 50 false alarms an hour over 0.022 hours of negatives, {said}", verdict), verdict
    assert ". " not in verdict


def test_a_note_stands_once_for_all_keywords(tmp_path, test_list):
    [note] = sentences.notes_on(findings_with(tmp_path, test_list, baseline=[9], v1=[1]))
    assert note.startswith("too few negative hours to measure 50 FA/h") and note.endswith("(ONE, TWO)")


def test_curves_pass_through_the_tables_points_and_are_pooled(tmp_path, test_list):
    findings = findings_with(tmp_path, test_list, baseline=[9], v1=[1, 3])
    panels = det.det_panels(findings, det.lines_of(findings, findings.rows))
    assert [panel.title for panel in panels] == ["ONE", "TWO", "All keywords"]
    for panel in panels:
        for curve, frr in zip(panel.curves, (45, 10), strict=True):
            assert curve.frr[np.searchsorted(curve.fa_per_hour, BUDGET, "right") - 1] == pytest.approx(frr)
            assert (curve.tight_points, curve.paper_points) == ([(BUDGET, frr)], [(BUDGET, frr + 5)])


def test_a_recipe_chooses_the_curves(tmp_path, test_list):
    findings = findings_with(tmp_path, test_list, baseline=[9], v1=[1], v3=[2])
    for names, expected in (([], ["baseline", "v3 ce"]), (["V1  ce"], ["v1 ce"]), (["v3", "v1"], ["v3 ce", "v1 ce"])):
        assert list(map(findings.name, results._chosen_curves(findings, names))) == expected
    with pytest.raises(InputError, match="choose from baseline; v1 ce; v3 ce"):
        results._chosen_curves(findings, ["v2"])


def test_the_plots_fonts_suit_a_publisher(work):
    pdf = (work / "det.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf


def test_tables_give_the_papers_point_with_the_tight_one_and_groups_at_one_threshold(work):
    rows = [re.sub(r" *\| *", "|", line) for line in (work / "results.md").read_text("utf-8").splitlines()]
    assert "|baseline||50.00 (45.00)|50.00 (45.00)|" in rows
    assert "|v1|ce|3.0 ± 1.4 (2.0)|3.0 ± 1.4 (2.0)|6.0 ± 2.8 (4.0)|" in rows
    assert "|All keywords|v3|ce|20.00|90.00|50 (19 to 130)|" in rows
    assert "|All keywords|near|20|10|3.0|4.0|" in rows and "|All keywords|far|20|8|1.0|4.0|" in rows


def test_latex_tables_have_rules_labels_captions_and_the_best_in_bold(work):
    tex = (work / "results.tex").read_text("utf-8")
    labels = re.findall(r"\\label\{(.*?)\}", tex)
    assert labels[:2] == ["tab:toy-frr", "tab:toy-misses"] and len(set(labels)) == tex.count(r"\bottomrule")
    assert r"v1 & ce & \textbf{15.00 $\pm$ 7.07 (10.00)}" in tex and r"v3 & ce & 25.00 $\pm$" in tex
    assert r"All keywords & near & 20 & 10 & \textbf{3.0} & 4.0" in tex
    caption = re.search(r"\\caption\{(.*)\}\\label", tex)[1]
    assert all(part in caption for part in ("50 false alarms an hour", "paper's operating point", "2 seeds", "bold"))


def test_users_text_stays_text(tmp_path, test_list):
    write(tmp_path, test_list, {"baseline": [9], "=<img src=x>&$|%{": [1]}, notes=["<script>"], by="key")
    page, markdown, tex, csv = (
        (tmp_path / name).read_text("utf-8") for name in ("report.html", "results.md", "results.tex", "results.csv")
    )
    assert "<img" not in page and '<b>"' not in page and page.count("<script>") == 1
    assert "=&lt;img src=x&gt;&amp;$|%{" in page and r"=\<img src=x\>\&\$\|%{" in markdown
    assert r"=\textless{}img src=x\textgreater{}\&\$\textbar{}\%\{" in tex
    assert not re.search(r'(^|,)"?=', csv, re.M)


def test_the_worst_errors_are_also_lists_of_keys(work):
    assert list(read_keys(work / "worst_misses.txt")) == [key(clip) for clip in (0, 1, 2, 3, 20, 21, 22, 23)]
    assert list(read_keys(work / "worst_false_alarms.txt")) == [key(59)]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_long_and_wide_tables_compile_and_fit_the_page(tmp_path, test_list):
    misses = {"baseline": [9]} | {f"my_variant{number}": [number] for number in range(8)}
    write(tmp_path, test_list, misses, by=["room", "key"], fa_target=[BUDGET, 100], report=False)
    tex = (tmp_path / "results.tex").read_text("utf-8")
    assert r"\begin{longtable}" in tex and "More columns" in tex
    body = r"\documentclass{article}\usepackage{booktabs,longtable}\begin{document}\input{results}\end{document}"
    (tmp_path / "paper.tex").write_text(body)
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "paper.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0 and not re.search("Overfull|too large|multiply", run.stdout), run.stdout


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def page(browser, work):
    """In a profile of its own. A script's error, or a request for anything but the page, fails the test."""
    with browser.new_context(offline=True) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        page.goto((work / "report.html").as_uri())
        yield page
    assert not faults


def choices(page, clip):
    return page.locator("figure", has=page.get_by_text(key(clip), exact=True)).locator("select")


def marks_of(page, clip):
    return [choice.input_value() for choice in choices(page, clip).all()]


def save(page, level, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name=f"removed_{level}.txt").click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path.read_text("utf-8").split()


def test_marks_are_one_to_a_clip_survive_a_reload_and_clean_a_list(page, test_list, cli, tmp_path):
    choices(page, 59).first.select_option("vh")  # A false alarm of both keywords, so it is shown twice.
    choices(page, 59).last.select_option(label="bad: wrong label or broken audio")
    choices(page, 0).select_option("vh")
    choices(page, 1).select_option("ultra")
    choices(page, 1).select_option("")
    page.reload()
    assert [marks_of(page, clip) for clip in (59, 0, 1)] == [["bad", "bad"], ["vh"], [""]]
    assert page.locator("[data-counts]").all_inner_texts() == ["1", "0", "1"]

    def lengths():
        cli("make_clean_lists", test_list=test_list.path, keys_dir=tmp_path, out_dir=tmp_path / "clean")
        return [int(count) for count in re.findall(r"(\d+) utterances", cli.out)]

    assert save(page, "bad", tmp_path) == [key(59)] and save(page, "vh", tmp_path) == [key(0)]
    assert lengths() == [59, 59, 58]
    assert save(page, "ultra", tmp_path) == [] and lengths() == [59, 59, 58]


def test_a_mark_outlasts_a_rerun_that_no_longer_shows_its_clip(page, test_list, tmp_path):
    choices(page, 3).select_option("bad")
    page.goto((write(tmp_path, test_list, {"baseline": [9], "v3": [1]}) / "report.html").as_uri())
    assert page.locator("#earlier figcaption").all_inner_texts() == [key(3)] and marks_of(page, 3) == ["bad"]
    choices(page, 3).select_option("")
    page.reload()
    assert page.locator("#earlier").is_hidden() and save(page, "bad", tmp_path) == []


def test_without_storage_marks_still_save_and_the_page_says_so(page, tmp_path):
    assert page.locator("#forgetful").is_hidden()
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    choices(page, 0).select_option("bad")
    assert page.locator("#forgetful").is_visible() and save(page, "bad", tmp_path) == [key(0)]


def test_a_clips_plot_has_times_and_plays_from_a_click(page):
    clip = page.locator(".clip").first
    assert "peak of 0.100000 at 1.50 s" in clip.locator("figcaption").inner_text()
    assert clip.locator("svg text").all_text_contents()[:4] == ["0 s", "0.5 s", "1 s", "1.5 s"]
    area = clip.locator(".area")
    width = area.bounding_box()["width"]
    clip.locator("audio").evaluate("audio => { audio.onseeking = () => window.heardFrom = audio.currentTime; }")
    area.click(position={"x": 0.6 * width, "y": 20})
    page.wait_for_function("document.querySelector('audio').ended")
    assert page.evaluate("window.heardFrom") == pytest.approx(1.2, abs=0.02)
    page.wait_for_function("document.querySelector('.playhead').getAttribute('transform') === 'translate(270)'")


def test_curves_can_be_switched_off(page):
    def shown(kind):
        return page.locator(f"svg .{kind}:not(.off)").count()

    assert [shown(f"line-{number}") for number in range(3)] == [3, 0, 3]
    page.get_by_label("v1 ce").check()
    page.get_by_label("baseline").uncheck()
    page.get_by_label("posterior").uncheck()
    assert [shown(f"line-{number}") for number in range(3)] == [0, 3, 3]
    assert page.locator("svg .line-0").first.is_hidden() and page.locator("svg .line-1").first.is_visible()
    assert shown("posterior") == 0 < shown("head")


def test_it_opens_with_the_verdict_and_reads_on_a_phone_and_in_the_dark(page):
    def brightness(part):
        colour = page.evaluate(f"getComputedStyle(document.body).{part}")
        return np.mean([int(value) for value in re.findall(r"\d+", colour)])

    assert page.locator("p").first.inner_text().startswith("At 50 false alarms an hour")
    page.set_viewport_size({"width": 320, "height": 640})
    page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    assert brightness("color") < 50 and brightness("backgroundColor") > 200
    page.emulate_media(color_scheme="dark")
    assert brightness("color") > 200 and brightness("backgroundColor") < 50
