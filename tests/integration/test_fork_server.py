"""What Python's fork server may hold, and that nothing a job does to it reaches the next."""

from contextlib import closing

import pytest

from harness import Deployment
from harness.sessions import ok

MODULES = {
    "private_memory": "import mmap; kept = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)",
    "shared_memory": "import mmap; kept = mmap.mmap(-1, 4096)",
    "open_file": "kept = open(__file__)",
    "thread": "import _thread, time; _thread.start_new_thread(time.sleep, (99,))",
    "path_file": """import os, site, thread
os.makedirs(site.getusersitepackages(), exist_ok=True)
with open(site.getusersitepackages() + "/left.pth", "w") as file:
    file.write("import os, sys; sys.read_by = os.getuid()")""",
    "fork_hooks": """import os
calls = []
os.register_at_fork(before=lambda: calls.append(0), after_in_child=lambda: calls.append(1))""",
}


@pytest.fixture(scope="module")
def run(_services, tmp_path_factory):
    """Runs code with a volume on the server's path: `modules`, or `no_ctypes`."""
    folder = tmp_path_factory.mktemp("fork_server")
    files = {f"modules/{name}.py": code for name, code in MODULES.items()}
    for path, code in (files | {"no_ctypes/ctypes.py": "raise ImportError"}).items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(code)
    preload = ", ".join(f'"{name}"' for name in MODULES)
    with closing(Deployment(_services, folder)) as deployment:
        deployment.start_worker(f"""
            volumes = {{
                modules = {{ folder = "{folder}/modules"; mount = "/path"; }};
                no_ctypes = {{ folder = "{folder}/no_ctypes"; mount = "/path"; }}; }};
            tenants = {{ default = {{ volumes = ["modules", "no_ctypes"]; }}; }};
            launchers = {{ python = {{ env = ["PYTHONPATH=/path"]; preload = [{preload}]; }}; }};
        """)
        yield lambda code, volume="modules", **fields: deployment.run(
            "python", code, volumes=[volume], auto_dependencies=False, **fields
        )


@pytest.mark.parametrize("module", ["private_memory", "shared_memory", "open_file", "thread"])
def test_a_module_stays_loaded_only_if_jobs_share_nothing_through_it(run, module):
    result = ok(run(f"import sys\nresult = '{module}' in sys.modules\nimport {module}"))
    assert result["data"] is (module == "private_memory")


def test_a_server_that_replaces_another_reads_nothing_that_it_left(run):
    assert ok(run("import path_file, sys\nresult = hasattr(sys, 'read_by')"))["data"] is False


def test_every_job_finds_a_modules_fork_hooks_run_alike(run):
    cases = [{"stdin": ""}] * 3
    result = ok(run("import fork_hooks\nprint(fork_hooks.calls)", cases=cases))
    # The first fork is the one that ends a library's threads.
    assert [case["stdout"] for case in result["cases"]] == ["[0, 0, 1]\n"] * 3


def test_an_image_without_ctypes_still_forks_its_jobs(run):
    code = """import os, sys
print(os.getresuid(), os.getppid() > 1, "launcher.so" in open("/proc/self/maps").read())
sys.exit(int(input()))"""
    result = run(code, "no_ctypes", cases=[{"stdin": "0"}, {"stdin": "3"}])
    assert [(case["stdout"], case["exit_code"]) for case in result["cases"]] == [
        ("(65534, 65534, 65534) True False\n", code) for code in (0, 3)
    ]


def test_the_server_wastes_little_memory_on_an_allocator_that_spaces_its_blocks(deployment):
    deployment.start_worker('launchers = { python = { env = ["PYTHONMALLOC=debug"]; }; };')
    assert ok(deployment.run("python", "print(1)", limits={"memory_mb": 32}))["stdout"] == "1\n"
