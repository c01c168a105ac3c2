"""What counts against `memory_mb`, and what the stack may take of it."""

from contextlib import closing

import pytest

from harness.sessions import Session, ok

DEEP = {
    "javascript": "const depth = (n) => (n ? depth(n - 1) + 1 : 0); console.log(depth(1e6))",
    "typescript": "const d = (n: number): number => (n ? d(n - 1) + 1 : 0); console.log(d(1e6))",
}
FILL = "block = b'x' * ({} << 20)"


def test_a_killed_child_is_the_jobs_verdict(sandq):
    code = "head -c 200M /dev/zero | sort | wc -c"

    result = sandq.run("bash", code, limits={"memory_mb": 32})

    assert (result["status"], result["exit_code"]) == ("memory_limit", 0)


@pytest.mark.parametrize(
    "mention",
    [
        '"""\nimport pandas, matplotlib.pyplot\n"""',
        "if False:\n    import pandas",
        "def unused():\n    import matplotlib.pyplot as plt",
    ],
)
def test_what_is_not_imported_is_not_charged(sandq, mention):
    ok(sandq.run("python", f"{mention}\n{FILL.format(248)}", limits={"memory_mb": 256}))


def test_what_is_imported_is_charged(sandq):
    result = sandq.run("python", f"import pandas\n{FILL.format(248)}", limits={"memory_mb": 256})

    assert result["status"] == "memory_limit"


def test_a_module_sees_what_the_program_sets_before_its_import(sandq):
    code = """import os
os.environ["MPLBACKEND"] = "svg"
import matplotlib.pyplot as plt
print(plt.get_backend())"""

    assert ok(sandq.run("python", code))["stdout"] == "svg\n"


@pytest.mark.parametrize(
    ("language", "code"), [("python", "print(1)"), ("javascript", "console.log(1)"), ("bash", ":")]
)
def test_the_least_memory_runs_or_says_so(sandq, language, code):
    result = sandq.run(language, code, limits={"memory_mb": 8, "timeout_ms": 3000})

    assert result["status"] in ("ok", "memory_limit")


def test_no_room_for_its_code_is_a_memory_verdict(sandq):
    # The kernel kills nothing while it can drop the pages of a file, however much they are needed.
    code = """import glob, mmap, os
views = []
for path in glob.glob("/usr/lib/*/*.so.*.*"):
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        views.append(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        views[-1].madvise(mmap.MADV_RANDOM)
while True:
    for view in views:
        view[::4096]"""

    result = sandq.run("python", code, limits={"memory_mb": 8, "timeout_ms": 20000})

    assert result["status"] == "memory_limit"


@pytest.mark.parametrize("graded", [False, True], ids=["job", "case"])
def test_a_large_stdin_takes_neither_memory_nor_disk(sandq, graded):
    code = f"""import sys
{FILL.format(22)}
open("file", "wb").write(bytes(900_000))
print(sum(map(len, iter(lambda: sys.stdin.buffer.read(65536), b""))))"""
    given = {"stdin": "x" * 14_000_000}
    fields = {"cases": [given | {"expected_stdout": "14000000"}]} if graded else given
    limits = {"memory_mb": 32, "disk_mb": 1}

    result = ok(sandq.run("python", code, limits=limits, **fields))
    next_job = sandq.run("python", FILL.format(40), limits=limits)

    assert result["passed"] if graded else result["stdout"] == "14000000\n"
    assert next_job["status"] == "memory_limit"


@pytest.mark.parametrize("language", DEEP)
def test_the_stack_grows_to_the_memory_limit(sandq, language):
    assert ok(sandq.run(language, DEEP[language]))["stdout"] == "1000000\n"


def test_any_other_program_has_that_stack_limit(sandq):
    assert sandq.run("bash", "ulimit -s", limits={"memory_mb": 32})["stdout"] == "32768\n"


def test_a_sessions_stack_does_too(sandq):
    with closing(Session(sandq.client()).open("javascript")) as session:
        assert ok(session.run(DEEP["javascript"]))["stdout"] == "1000000\n"


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("javascript", "const f = (n) => f(n + 1) + 1; f(0)"),
        ("javascript", "const f = (n) => [f([n, {}])]; f(0)"),
        ("python", "import sys\nsys.setrecursionlimit(10**9)\ndef f(): f()\nf()"),
    ],
)
def test_endless_recursion_ends_before_the_clock(sandq, language, code):
    result = sandq.run(language, code, limits={"memory_mb": 128})

    assert result["status"] in ("error", "memory_limit")


def test_a_program_can_catch_an_overflow_and_keep_its_data(sandq):
    code = """const data = Buffer.alloc(30 << 20, 1);
const f = () => f() + 1;
try { f(); } catch (error) { console.log(error.name, data[0]); }"""

    result = ok(sandq.run("javascript", code, limits={"memory_mb": 256}))

    assert result["stdout"] == "RangeError 1\n"


def test_threads_start_under_a_limit_on_address_space(sandq):
    code = """import resource, threading
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
barrier = threading.Barrier(5)
for _ in range(4):
    threading.Thread(target=barrier.wait, daemon=True).start()
barrier.wait()"""

    ok(sandq.run("python", code))


def test_a_program_may_raise_its_stack_limit_and_start_threads(sandq):
    code = """import resource, threading
resource.setrlimit(resource.RLIMIT_STACK, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
barrier = threading.Barrier(101)
for _ in range(100):
    threading.Thread(target=barrier.wait).start()
barrier.wait()"""

    ok(sandq.run("python", code))


@pytest.mark.parametrize(("needed_mb", "status"), [(100, "ok"), (200, "compile_error")])
def test_a_compiler_that_runs_out_of_memory_gets_more(deployment, needed_mb, status):
    deployment.start_worker("""compile = { memory_mb = 32; };
        languages = { hungry = { image = "sandq.local/python"; file = "main.py"; run = ["true"];
            compile = ["sh", "-c", "python3 /sandbox/main.py || exit 1"]; }; };""")

    result = deployment.run("hungry", FILL.format(needed_mb), limits={"memory_mb": 16})

    assert result["status"] == status
    assert status == "ok" or "ran out of memory" in result["error"]["message"]
