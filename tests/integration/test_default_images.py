"""What the default images hold, as docs/images.md lists it."""

import pytest

from harness.sessions import ok

TOOLS = "git curl wget jq bc file make patch diff ps zip unzip xz bzip2 zstd less tree xxd column"
LIBRARIES = [
    *("libGL.so.1", "libEGL.so.1", "libglib-2.0.so.0", "libgomp.so.1", "libmagic.so.1"),
    *("libpango-1.0.so.0", "libcairo.so.2", "libsndfile.so.1", "libzbar.so.0", "libpq.so.5"),
]
SCRIPT = f"""
for tool in {TOOLS}; do command -v $tool >/dev/null || echo "no $tool"; done
LC_ALL=en_US.UTF-8 /usr/bin/printf "%'d" 1234567
"""


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("bash", "bash"),
        ("python", "import os; os.system('bash')"),
        ("javascript", "require('child_process').execSync('bash', {stdio: 'inherit'})"),
    ],
)
def test_each_has_the_usual_tools_and_the_english_locale(sandq, language, code):
    assert ok(sandq.run(language, code, stdin=SCRIPT))["stdout"] == "1,234,567"


@pytest.mark.parametrize(
    ("setting", "author"),
    [("", "nobody@sandbox.invalid"), ("git config --global user.email a@b.org", "a@b.org")],
)
def test_git_commits_in_the_working_folder(sandq, setting, author):
    code = f"set -e; {setting}\ngit init -q; git add .; git commit -qm a; git log --format=%ae"
    assert ok(sandq.run("bash", code, outputs=[]))["stdout"] == f"{author}\n"


def test_python_loads_the_libraries_that_packages_need(sandq):
    ok(sandq.run("python", f"import ctypes\nfor name in {LIBRARIES}: ctypes.CDLL(name)"))


def test_graphviz_renders_quietly(sandq):
    code = "import graphviz; graphviz.Source('digraph {in -> 出}').render('a', format='png')"
    result = ok(sandq.run("python", code))

    assert result["stderr"] == ""
    assert result["files"][-1]["mime"] == "image/png"


def test_a_subprocess_has_the_fallback_fonts_too(sandq):
    code = "import os; result = os.system('python -W error')"
    plot = "import matplotlib.pyplot as p; p.title('中あ한'); p.savefig('a.png')"
    result = sandq.run("python", code, stdin=plot)

    assert (result["data"], result["stderr"]) == (0, "")
