"""Plots in jobs and in sessions: docs/languages.md, line by line."""

from contextlib import closing

import pytest

from harness.sessions import Session, content, ok

# Small figures are quick to draw. The margins hold the labels, or a turn's picture would grow.
PYPLOT = """import os, matplotlib.pyplot as plt
plt.rc('figure', figsize=(1, 1)); plt.rc('figure.subplot', left=0.5, bottom=0.3, right=0.8, top=0.8)
"""
ONE = ["figure-1.png"]
TWO = ["figure-1.png", "figure-2.png"]


@pytest.fixture(scope="module")
def session(sandq):
    with closing(Session(sandq.client()).open("python")) as opened:
        yield opened


@pytest.fixture(params=["job", "turn"])
def run(request, sandq):
    """Runs code as a job or as a turn; it must succeed with nothing on stderr."""

    def run_quietly(code: str, **fields) -> dict:
        if request.param == "job":
            result = sandq.run("python", PYPLOT + code, **fields)
        else:
            result = request.getfixturevalue("session").run(PYPLOT + code, **fields)
        assert (result["status"], result["stderr"]) == ("ok", ""), result
        return result

    return run_quietly


def paths(result: dict) -> list[str]:
    return [file["path"] for file in result["files"]]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("plt.plot([1])", ONE),
        ("plt.plot([1]); plt.show(); plt.show()", ONE),
        ("for n in 1, 2: plt.plot([n]); plt.show()", TWO),
        ("for n in 1, 2: plt.figure(); plt.plot([n])\nplt.show()", TWO),
        ("plt.plot([1]); plt.close(); plt.figure()", []),
        ("plt.switch_backend('Agg'); plt.plot([1]); plt.show()", ONE),
        ("plt.plot([1]); plt.gcf().show(); plt.close()", ONE),
        ("plt.plot([1]); plt.savefig('a.png')", ["a.png"]),
        ("plt.plot([1]); plt.savefig('a'); plt.show()", ["a.png"]),
        ("plt.plot([1]); plt.savefig('a.jpg'); plt.show()", ["a.jpg"]),
        ("plt.plot([1]); plt.show(); plt.savefig('a.png')", ["a.png"]),
        ("plt.plot([1]); plt.savefig('a.png'); plt.title('b'); plt.show()", ["a.png", *ONE]),
        ("plt.plot([1]); plt.savefig('/tmp/a.png'); plt.show()", ONE),
        ("plt.plot([1]); plt.show(); plt.savefig('/tmp/a.png')", ONE),
        ("import io; plt.plot([1]); plt.savefig(io.BytesIO()); plt.show()", ONE),
        ("plt.plot([1]); plt.savefig('a.pdf'); plt.show()", ["a.pdf", *ONE]),
        ("plt.plot([1]); plt.show(); plt.savefig('a.svg')", ["a.svg", *ONE]),
        ("plt.plot([1]); plt.savefig('b.png'); plt.show(); os.remove('b.png')", ONE),
        ("for n in 1, 2: plt.plot([n]); plt.savefig('a.png'); plt.show()", ["a.png", *ONE]),
    ],
)
def test_which_files_come_back(run, code, expected):
    result = run(code)

    assert paths(result) == expected
    assert all(content(f).startswith(b"\x89PNG") for f in result["files"] if "png" in f["path"])


def test_a_shown_figure_comes_back_when_outputs_leaves_its_file_out(run):
    assert paths(run("plt.plot([1]); plt.savefig('a.png'); plt.show()", outputs=["*.csv"])) == ONE


def test_each_show_starts_a_new_plot(run):
    both = run("plt.plot([1, 2]); plt.show(); plt.bar(['a'], [4]); plt.show()")
    alone = run("plt.bar(['a'], [4]); plt.show()")

    assert content(both["files"][1]) == content(alone["files"][0])


def test_savefig_after_show_saves_the_plot_that_was_shown(run):
    before = run("for n in 1, 2: plt.plot([0, n]); plt.savefig(f'{n}.png'); plt.show()")
    after = run("for n in 1, 2: plt.plot([0, n]); plt.show(); plt.savefig(f'{n}.png')")

    assert paths(after) == ["1.png", "2.png"]
    assert list(map(content, after["files"])) == list(map(content, before["files"]))


@pytest.mark.parametrize(
    ("first", "between", "second", "names"),
    [
        ("'a'", "", "'b'", ["b", "a"]),
        ("'a'", "", "'b'", [2, 1]),
        ("'a'", "plt.show()", "'b'", ["b", "a"]),
        ("7", "plt.show()", "3", [3, 7]),
    ],
)
def test_savefig_finds_a_shown_figure_by_number_or_label(run, first, between, second, names):
    expected = run("plt.bar([1], [2]); plt.show(); plt.plot([1, 2]); plt.show()")
    result = run(f"""
plt.figure({first}); plt.plot([1, 2]); {between}
plt.figure({second}); plt.bar([1], [2]); plt.show()
for n, name in enumerate({names}): plt.figure(name); plt.savefig(f'{{n}}.png')
""")

    assert paths(result) == ["0.png", "1.png"]
    assert list(map(content, result["files"])) == list(map(content, expected["files"]))


def test_a_job_counts_its_figures_across_shows(sandq):
    code = """
for n in 1, 2: plt.figure(); plt.plot([0, n]); plt.savefig(f'a{n}.png'); plt.show()
for n in 1, 2: plt.figure(n); plt.savefig(f'b{n}.png'); plt.close()
"""
    files = list(map(content, ok(sandq.run("python", PYPLOT + code))["files"]))
    assert files[:2] == files[2:]


@pytest.mark.parametrize(
    "save",
    [
        "plt.axis('off'); plt.savefig",
        "plt.title('a'); plt.suptitle('b'); plt.tight_layout(); plt.savefig",
        "plt.gcf().savefig",
    ],
)
def test_settings_after_show_do_not_blank_the_saved_plot(run, save):
    shown = "plt.rc('figure', figsize=(2, 2)); plt.imshow([[1, 2]]); plt.show()\n"
    expected = run(shown)
    result = run(f"{shown}{save}('b.png')")

    assert paths(result) == ["b.png"]
    assert content(result["files"][0]) == content(expected["files"][0])


@pytest.mark.parametrize("new", ["plt.subplots()", "plt.clf()", "plt.text(0, 0, 'a')"])
def test_a_new_plot_is_not_replaced_by_the_shown_one(run, new):
    result = run(f"plt.plot([1, 2]); plt.show(); {new}; plt.savefig('b.png')")

    assert paths(result) == ["b.png", *ONE]
    assert content(result["files"][0]) != content(result["files"][1])


def test_savefig_saves_the_plot_of_the_turn_before(session):
    shown = ok(session.run(PYPLOT + "plt.plot([3, 1]); plt.show()"))
    saved = ok(session.run("plt.savefig('late.png')"))

    assert paths(saved) == ["late.png"]
    assert content(saved["files"][0]) == content(shown["files"][0])


def test_an_animation_gives_its_last_frame(run):
    animated = run("for n in 1, 2, 3: plt.plot([0, n]); plt.pause(0.001)")
    still = run("for n in 1, 2, 3: plt.plot([0, n])")

    assert list(map(content, animated["files"])) == [content(still["files"][0])]


def test_a_show_that_would_not_block_leaves_the_plot_open(sandq):
    code = "plt.plot([1]); plt.show(block=False); result = len(plt.gca().lines)"
    assert sandq.run("python", PYPLOT + code)["data"] == 1


def test_a_unit_test_can_examine_a_plot_that_was_shown(sandq):
    code = """
import unittest
class Test(unittest.TestCase):
    def test(self):
        plt.title("mine")
        plt.show()
        self.assertEqual(plt.gca().get_title(), "mine")
unittest.main()
"""
    assert "Ran 1 test" in ok(sandq.run("python", PYPLOT + code))["stderr"]


def test_pyplot_need_not_be_preloaded(sandq):
    code = (
        "p = __import__('matplot' + 'lib.pyplot').pyplot\n"
        "p.plot([1]); p.show(); result = len(p.gca().lines); p.close()"
    )
    result = sandq.run("python", code)
    assert (paths(result), result["data"]) == (ONE, 0)


def test_a_shown_figure_outlasts_a_kill(sandq):
    result = sandq.run("python", PYPLOT + "plt.plot([1]); plt.show(); os.kill(os.getpid(), 9)")
    assert paths(result) == ONE


def test_figures_past_the_bound_are_reported(run):
    result = run("for n in range(22): plt.figtext(0, 0, n); plt.show()")
    assert (len(result["files"]), result["truncated"]) == (20, ["figures"])


def test_a_figure_that_cannot_be_drawn_is_reported(sandq):
    result = ok(sandq.run("python", PYPLOT + r"plt.title(r'$\nosuch$'); plt.show()"))
    assert "A figure cannot be drawn: ValueError" in result["stderr"]


@pytest.mark.parametrize(
    "setting",
    [
        "",
        "plt.style.use('ggplot')",
        "plt.rc('font', family='serif', weight='bold')",
        "plt.rcParams['font.sans-serif'] = ['SimHei']",
        "plt.rc('font', family='Malgun Gothic')",
        "plt.rc('pdf', fonttype=42)",
    ],
)
def test_chinese_japanese_and_korean_have_glyphs(run, setting):
    # A character with no glyph is a warning, and the same box as any other.
    code = f"""
def pixels(text):
    figure = plt.figtext(0, 0.5, text).figure
    figure.canvas.draw()
    plt.close()
    return bytes(figure.canvas.buffer_rgba())
with plt.rc_context():
    {setting}
    result = len(set(map(pixels, [*"销量臺灣あア働込한글", "北 $x^2$", "南 $x^2$"])))
    plt.figtext(0, 0, "销あ한").figure.savefig("/tmp/a.pdf")
"""
    assert run(code)["data"] == 12
