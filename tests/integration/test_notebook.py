"""Magics, `!` lines and displays in Python turns: docs/notebook.md, line by line."""

import base64
from contextlib import closing

import pytest

from harness.sessions import Session, content, ok, refusal

PILLOW = "from PIL import Image\nred = Image.new('RGB', (8, 8), 'red')\n"
PYPLOT = "import matplotlib.pyplot as plt\nfig = plt.figure(figsize=(1, 1)); plt.plot([1])\n"
DISPLAY = "from IPython.display import display\nimport IPython.display as d\n"
TABLE = "import pandas as pd\npd.DataFrame({f'column_{i}': [71] for i in range(12)})"


@pytest.fixture(scope="module")
def session(sandq):
    with closing(Session(sandq.client()).open()) as opened:
        ok(opened.run("import os, sys\nkept = 41\n" + DISPLAY))
        yield opened


@pytest.fixture
def new_session(sandq):
    with closing(Session(sandq.client())) as unopened:
        yield unopened


def paths(result: dict) -> list[str]:
    return [file["path"] for file in result["files"]]


def types(result: dict) -> list[list[str]]:
    return [sorted(display) for display in result["displays"]]


def rules(result: dict) -> list[tuple[str, int]]:
    return [(finding["rule"], finding["line"]) for finding in result.get("findings", [])]


@pytest.mark.parametrize(
    ("code", "stdout", "value"),
    [
        ("print(1)\n!echo a; echo {kept} $kept\nprint(2)", "1\na\n41 41\n2\n", None),
        ("for i in 1, 2:\n    !echo {i} \\\n      b", "1 b\n2 b\n", None),
        ("x = !printf 'a\\nb\\n'\nx", "", "['a', 'b']"),
        ("!exit 3\n_exit_code", "", "3"),
        ("!sleep 99 &", "", None),
        ("# note\n\n%%bash\necho é $((1 + 2))", "é 3\n", None),
        ("%%capture seen\nprint(1)\n!echo 2\ndisplay(3)", "", None),
        ("%env A=1\nos.environ['A']", "env: A=1\n", "'1'"),
        ("%cd -q /tmp\nwhere = os.getcwd()\n%cd -q /sandbox\nwhere", "", "'/tmp'"),
        ("%matplotlib inline\n%config InlineBackend.figure_format = 'png'", "", None),
        ("import matplotlib_inline\nx = 1\n%xdel x", "", None),
        ("pwd", "", "'/sandbox'"),
        ("'''\n!a\n>>> b\n'''", "", r"'\n!a\n>>> b\n'"),
        ("kept; # hidden", "", None),
        ("import asyncio\n!true\nawait asyncio.sleep(0, 7)", "", "7"),
        ("import IPython\nIPython.get_ipython() is get_ipython()", "", "True"),
    ],
)
def test_ipythons_syntax_runs(session, code, stdout, value):
    result = ok(session.run(code))

    assert (result["stdout"], result["stderr"], result.get("value")) == (stdout, "", value)
    assert "findings" not in result


def test_magics_share_the_turns_variables_and_result(session):
    timed = ok(session.run("%%time\nresult = kept + 1\nresult"))
    ok(session.run("%%capture seen\nprint(1)\n!echo 2"))
    ok(session.run("%%bash --out long\nseq 1000"))

    assert (timed["value"], timed["data"]) == ("42", 42)
    assert "Wall time" in timed["stdout"]
    assert session.run("%time result = 42")["data"] == 42
    assert "per loop" in ok(session.run("%timeit -n1 -r1 kept"))["stdout"]
    assert session.value("seen.stdout, len(long.split())") == r"('1\n2\n', 1000)"


def test_timed_code_may_await(session):
    timed = (
        "%%time\nimport asyncio\nlater = await asyncio.sleep(0, 8)\nawait asyncio.sleep(0, later)"
    )

    assert session.value(timed) == "8"
    assert session.run(timed + "\n1 / 0")["exception"]["line"] == 5


def test_earlier_turns_are_numbered_and_their_small_values_kept(new_session):
    session = new_session.open()
    for code in ("1 + 1", "x = eval('0')", "[3]", "[bytes(1 << 20)]", "5"):
        ok(session.run(code))

    assert (
        session.value("_, ___, _1, [*Out], In[2]") == """(5, [3], 2, [1, 3, 5], "x = eval('0')")"""
    )
    assert '"<turn 7>"' in session.run("1 / 0")["stderr"]


def test_a_figure_has_a_notebooks_formats_and_edges(session):
    def width(code: str) -> int:
        return int.from_bytes(content(ok(session.run(code))["files"][0])[16:20], "big")

    inline = "import matplotlib\nmatplotlib.use('module://matplotlib_inline.backend_inline')\n"
    plain = PYPLOT + "plt.axis('off');"
    config = "%config InlineBackend.figure_format = "

    assert width(f"{inline}{config}'retina'\n{plain}") == 200
    assert types(ok(session.run(f"{config}'svg'\n{plain}"))) == [
        ["image/png", "image/svg+xml", "text/plain"]
    ]
    assert width(f"{config}'png'\n{plain}") == 100
    assert width(plain + "fig.text(1, 0.5, 'outside');") > 140


@pytest.mark.slow
def test_a_fork_has_the_shells_settings_and_the_history(sandq, new_session):
    session = new_session.open(files=[{"path": "mine.py", "content": "def f(): return 1"}])
    setup = """%load_ext autoreload
%autoreload 2
%alias hi echo hi
import logging
from mine import f
from IPython.core.magic import register_line_magic
register_line_magic("twice")(lambda line: line * 2)
logging.basicConfig(level="INFO", format="%(message)s!")
get_ipython().ast_node_interactivity = "all"
71"""
    ok(session.run(setup))
    assert ok(session.step("snapshot", snapshot=session.name))["not_kept"] == []

    with closing(Session(sandq.client())) as fork:
        ok(fork.step("open", **{"from": session.name}))
        ok(fork.write("mine.py", b"def f(): return 22"))
        result = ok(fork.run("%hi\n%twice a\nlogging.info('i')\nf(), Out[1], len(In)"))

    assert (result["stdout"], result["stderr"]) == ("hi\n'aa'\n", "i!\n")
    assert result["value"] == "(22, 71, 3)"


@pytest.mark.slow
def test_a_notebooks_progress_bar_is_text_and_a_script_gets_its_companions(new_session):
    bar = ok(new_session.open().run("from tqdm.notebook import tqdm\n[*tqdm([1])]"))
    write = "import pandas as p; p.DataFrame([71]).to_excel('a.xlsx')"
    script = write + "; print(p.read_excel('a.xlsx')[0][0])"

    assert "1/1" in bar["stderr"]
    assert new_session.bash(f'python -c "{script}"') == "71\n"


def test_a_written_file_is_run_and_reloaded(session):
    ok(session.run("%load_ext autoreload\n%autoreload 2"))
    assert paths(ok(session.run("%%writefile mine.py\ndef f(): return 1"))) == ["mine.py"]
    assert session.value("%run mine.py\nimport mine\nf(), mine.f()") == "(1, 1)"

    ok(session.run("%%writefile mine.py\ndef f(): return 22"))
    session.bash("touch -d tomorrow mine.py")

    assert session.value("mine.f()") == "22"
    ok(session.run("%autoreload 0\n!rm -r mine.py __pycache__"))


@pytest.mark.parametrize("code", ["os.getcwd?", "os.path.join??", "%ls /", "%who"])
def test_nothing_has_colours(session, code):
    printed = ok(session.run(code))["stdout"]

    assert printed.strip()
    assert "\x1b" not in printed


@pytest.mark.parametrize(
    ("code", "kind", "line"),
    [
        ("\n!true \\\n && true\n1 / 0", "ZeroDivisionError", 4),
        ("%%time\nx = 1\n1 / 0", "ZeroDivisionError", 3),
        ("%%time\nx = 1\ndef (", "SyntaxError", 3),
        ("%%capture\nx = 1\n1 / 0", "ZeroDivisionError", 3),
        ("x = 1\n%time 1 / 0\nprint('no')", "ZeroDivisionError", 2),
        ("!echo 1/0 >/tmp/bad.py\n%run /tmp/bad.py\nprint('no')", "ZeroDivisionError", 2),
        ("!true\ndef (", "SyntaxError", 2),
        ("%%bash\nexit 3", "CalledProcessError", 1),
        ("%nothing", "UsageError", 1),
    ],
)
def test_an_error_inside_a_magic_is_the_turns(session, code, kind, line):
    result = session.run(code)

    assert (result["exception"]["type"], result["exception"]["line"]) == (kind, line)
    assert (result["exit_code"], result["stdout"]) == (1, "")
    assert ".sandq" not in result["stderr"]
    assert "\x1b" not in result["stderr"]


@pytest.mark.parametrize("code", ["x = !sleep 99\nprint('no')", "%%bash\nsleep 99; echo no"])
def test_a_timeout_stops_a_command_and_the_turn(session, code):
    result = session.run(code, limits={"timeout_ms": 200})

    assert (result["status"], result["stdout"]) == ("timeout", "")
    assert session.value("kept") == "41"


def test_displays_are_in_order_and_can_be_updated_or_cleared(session):
    shown = ok(session.run("display(1, d.HTML('<b>é</b>'), d.JSON({'a': [1]}))\n2"))
    updated = ok(session.run("h = display(1, display_id=True); display(2); h.update(3)"))
    cleared = ok(session.run("display(1); d.clear_output(); display(2)"))

    assert shown["displays"] == [
        {"text/plain": "1"},
        {"text/plain": "<IPython.core.display.HTML object>", "text/html": "<b>é</b>"},
        {"text/plain": "<IPython.core.display.JSON object>", "application/json": {"a": [1]}},
        {"text/plain": "2"},
    ]
    assert updated["displays"] == [{"text/plain": "3"}, {"text/plain": "2"}]
    assert (cleared["displays"], cleared["stdout"]) == ([{"text/plain": "2"}], "1\n2\n")
    assert "displays" not in ok(session.run("x = 1"))


def test_displays_that_do_not_fit_are_cut_and_say_so(session):
    large = ok(session.run("display(d.HTML('a' * (16 << 20)), d.HTML('b'))"))
    many = ok(session.run("for i in range(1001): display(i)"))

    assert types(large) == [["text/plain"], ["text/html", "text/plain"]]
    assert len(many["displays"]) == 1000
    assert large["truncated"] == many["truncated"] == ["displays"]


@pytest.mark.parametrize("kind", ["job", "turn"])
def test_what_is_shown_comes_back_in_files_once(sandq, session, kind):
    code = f"""{PILLOW}{PYPLOT}{DISPLAY}
red.show(); display(red)
display(fig)
Image.new('L', (1, 1)).save('saved.jpg'); display(d.Image('saved.jpg'))
display(d.Image('given.png'), d.SVG('<svg/>'), d.HTML('no file'))"""
    given = b"\x89PNG\r\n\x1a\ngiven"
    files = [{"path": "given.png", "content_base64": base64.b64encode(given).decode()}]

    if kind == "job":
        result = ok(sandq.run("python", code, files=files))
    else:
        result = ok(session.run(code, files=files))

    expected = ["saved.jpg", "figure-1.png", "figure-2.png", "figure-4.png", "figure-5.svg"]
    assert (paths(result), result["stderr"]) == (expected, "")
    assert content(result["files"][3]) == given
    assert "findings" not in result
    if kind == "turn":
        assert len(result["displays"]) == 7
        assert result["displays"][2]["image/png"] == result["files"][2]["content_base64"]


def test_a_figure_is_displayed_after_the_value_or_as_the_value(session):
    after = ok(session.run(PYPLOT + "1"))
    itself = ok(session.run(PYPLOT + "fig"))

    assert types(after) == [["text/plain"], ["image/png", "text/plain"]]
    assert types(itself) == [["image/png", "text/plain"]]
    assert paths(after) == paths(itself) == ["figure-1.png"]


def test_ipython_is_loaded_at_need_and_disturbs_nothing(new_session):
    own = [{"path": name, "content": "mine = 1"} for name in ("code.py", "pdb.py", "decorator.py")]
    session = new_session.open(files=own)
    table = ok(session.run("import code, os, sys, threading\nIn = _ = open = 5\n" + TABLE))
    assert "column_6" in table["value"]
    assert "<td>71</td>" in table["displays"][0]["text/html"]
    assert session.value("'IPython' in sys.modules") == "False"

    first = ok(session.run("%%bash\nfind /tmp ~ -mindepth 1"))

    assert (first["stdout"], first["stderr"], first["files"]) == ("", "", [])
    assert session.value("In, _, open, threading.active_count()") == "(5, 5, 5, 1)"
    assert (
        session.value("import code, decorator, pdb\ncode.mine + decorator.mine + pdb.mine") == "3"
    )
    assert (
        session.value("%reset -f\n[name for name in dir() if name[0] != '_']") == "['get_ipython']"
    )


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("x = 1\n!curl example.com", [("network", 2)]),
        ("if 0:\n    x = !cat /etc/shadow", [("outside_path", 2)]),
        ("cat /etc/shadow", [("outside_path", 1)]),
        ("%%bash\ntrue\n\neval a", [("dynamic_evaluation", 4)]),
        ("%%script sh\neval a", [("dynamic_evaluation", 2)]),
        ("%%python\nimport os\nos.system('a')", [("subprocess", 3)]),
        ("%%time\n%%capture\n!wget a", [("network", 3)]),
        ("%timeit -n 1 -r1 eval('1')", [("dynamic_evaluation", 1)]),
        ("%sx nc a", [("network", 1)]),
        ("!echo {eval('1')}", [("dynamic_evaluation", 1)]),
        ("tool = 'curl'\n!{tool} a", [("network", 2)]),
        ("!{input()} a", [("dynamic_evaluation", 1)]),
        ("!" + "true; " * 999 + "curl a", [("network", 1)]),
        ("ip = get_ipython()\nip.system('curl a')", [("network", 2)]),
        ("if 0: get_ipython = len\n!curl a", [("network", 2)]),
        ("get_ipython().system(input())", [("dynamic_evaluation", 1)]),
        ("%run /tmp/not-there-yet.py", [("dynamic_evaluation", 1)]),
        ("%%writefile /etc/a\nb", [("outside_path", 1)]),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_the_policy_sees_what_a_magic_would_run(session, code, found):
    result = session.run(code, policy="enforce")

    assert (refusal(result), rules(result)) == (("rejected", "policy_violation"), found)


def test_harmless_magics_pass_and_warn_reads_shell_text_too(new_session):
    session = new_session.open()
    assert rules(ok(session.run("!eval true"))) == [("dynamic_evaluation", 1)]
    ok(session.run("!echo 'eval(\"1\")' >/tmp/far.py"))

    assert rules(ok(session.run("%run /tmp/far.py"))) == [("dynamic_evaluation", 1)]
    assert ("dynamic_evaluation", 2) in rules(ok(session.run("%cd /tmp\n%run far.py\n%cd -")))
    ok(session.run("!ln -s /tmp linked"))
    assert rules(ok(session.run("%run linked/far.py"))) == [("dynamic_evaluation", 1)]
    harmless = "import sys\n%time x = 1\n!{sys.executable} -V | awk '{print $1}'\n!echo {x} $HOME"
    ok(session.run(harmless, policy="enforce"))


def test_a_python_that_cannot_load_ipython_has_sessions(new_session):
    session = new_session.open()
    ok(session.run("import sys; sys.modules['IPython'] = None"))

    shown = ok(session.run(PILLOW + "display(red)\nget_ipython() is None"))
    magic = session.run("!true")

    assert (shown["value"], paths(shown)) == ("True", ["figure-1.png"])
    assert "need IPython" in magic["exception"]["message"]


@pytest.mark.slow
def test_listed_imports_inside_a_magic_and_in_its_script_are_installed(new_session):
    session = new_session.open()
    ok(session.run("%%time\nimport tabulate"))
    ok(session.run("%%writefile app.py\nimport humanize"))

    assert session.value("%run app.py\nhumanize.__name__") == "'humanize'"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "mime"),
    [
        ("import plotly.express as px\nc = px.bar(y=[1, 2])", "application/vnd.plotly.v1+json"),
        ("import altair as alt\nc = alt.Chart({'values': []}).mark_bar()", "vnd.vegalite.v"),
    ],
    ids=["plotly", "altair"],
)
def test_a_chart_is_a_bundle_and_a_page(sandq, new_session, code, mime):
    session = new_session.open()
    ok(session.run(f"%%time\n{code}"))

    turns = [ok(session.run(each)) for each in ("c.show()", "c", "display(c)", "c")]
    job = ok(sandq.run("python", code + "\nc.show()"))

    for result in *turns, job:
        assert (paths(result), result["stderr"]) == (["figure-1.html"], "")
        assert result["files"] == job["files"]
    for turn in turns:
        assert [mime in each[0] for each in types(turn)] == [True]


@pytest.mark.slow
def test_the_sessions_own_ipython_is_used_even_if_it_comes_late(new_session):
    session = new_session.open()
    assert "/.sandq-tools/" in session.value("!true\nimport IPython; IPython.__file__")

    own = session.value("import IPython; IPython.__file__", dependencies=["ipython>=9"])
    timed = ok(session.run("%%time\n!echo a\ndisplay(IPython.display.HTML('b'))\nlen?"))

    assert own.startswith("'/deps/")
    assert (timed["displays"][0]["text/html"], timed["stderr"]) == ("b", "")
    assert "\x1b" not in timed["stdout"]


FRONT_END = {"SANDQ_TRACEBACK_PRINTS": "0", "SANDQ_DISPLAY_DATA": "1"}


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import sys; print('own', file=sys.stderr); raise KeyError('a' + 'b')"),
        ("javascript", "console.error('own'); throw new Error('a' + 'b')"),
    ],
)
def test_a_traceback_can_be_kept_apart_from_stderr(new_session, language, code):
    result = new_session.open(language, env=FRONT_END).run(code)

    assert result["stderr"] == "own\n"
    assert code in result["exception"]["traceback"]


def test_displays_can_have_data_and_a_mark_on_the_value(new_session, session):
    code = "class Broken(dict): items = lambda _: 1 / 0\n"
    code += "display([1], [len], [0] * 200_001, [Broken()]); {'n': 1}"

    shown = new_session.open(env=FRONT_END).run(code)["displays"]

    assert [each.get("application/json") for each in shown] == [[1], None, None, None, {"n": 1}]
    assert ["application/vnd.sandq.value+json" in each for each in shown] == [0, 0, 0, 0, 1]
    assert types(session.run("{'n': 1}")) == [["text/plain"]]
