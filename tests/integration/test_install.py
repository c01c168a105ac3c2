"""`make install` and `make deb`, and what they put on a machine."""

import re
import shlex
import shutil
import stat

import pytest

from harness import ROOT
from harness.installing import BuiltCheckout, DpkgRoot, assert_runs_jobs, attempt, files_under, run

UNITS = ("sandq-worker.service", "sandq-gateway.service")


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    return BuiltCheckout(tmp_path_factory.mktemp("install") / "checkout")


@pytest.fixture(scope="module")
def prefix(checkout, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    checkout.make("install", f"PREFIX={folder}")
    return folder


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    """A .deb whose checkout is gone."""
    folder = tmp_path_factory.mktemp("deb")
    source = BuiltCheckout(folder / "checkout")
    path = shutil.move(source.folder / source.make("deb").strip(), folder)
    shutil.rmtree(source.folder)
    return path


def help_pages(program, *command):
    text = run(program, *command, "--help")
    yield command, text
    listing = text.partition("\nCommands:\n")[2].partition("\n\n")[0]
    for line in listing.splitlines():
        yield from help_pages(program, *command, line.split()[0])


def words(text: str) -> str:
    return " ".join(text.replace(":", "").split())


def complete(prefix, line: str) -> list[str]:
    typed = ["sandq", *line.split(" ")]
    script = f"""
        source {prefix}/share/bash-completion/completions/sandq
        COMP_WORDS=({shlex.join(typed)}) COMP_CWORD={len(typed) - 1}
        _sandq {prefix}/bin/sandq {shlex.join([typed[-1], typed[-2]])}
        echo "${{COMPREPLY[@]}}"
    """
    return run("bash", "-c", script).split()


def test_the_package_works_without_its_checkout(package, deployment, tmp_path, monkeypatch):
    root = DpkgRoot(tmp_path / "root")
    root.dpkg("--install", package)
    assert_runs_jobs(root.folder / "usr/bin/sandq", deployment, monkeypatch)


@pytest.mark.slow
def test_a_clone_installs_and_is_then_not_needed(deployment, tmp_path, monkeypatch):
    clone, target = tmp_path / "clone", tmp_path / "prefix"
    run("git", "clone", "--quiet", ROOT.as_uri(), clone)
    run("make", "-j2", "install", f"PREFIX={target}", cwd=clone, timeout=1200)
    shutil.rmtree(clone)
    assert_runs_jobs(target / "bin/sandq", deployment, monkeypatch)


def test_the_package_names_its_version_and_libraries(package, prefix):
    version = run("dpkg-deb", "--field", package, "Version")
    assert re.fullmatch(r"\d+\.\d+\.\d+\n", version)
    assert run(prefix / "bin/sandq", "--version") == f"sandq {version}"
    depends = run("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ("librabbitmq", "libpq", "libcurl", "libmicrohttpd"))


def test_settings_outlive_the_package_until_it_is_purged(package, tmp_path):
    root = DpkgRoot(tmp_path)
    root.dpkg("--install", package)
    settings = tmp_path / "etc/sandq/sandq.cfg"
    assert stat.S_IMODE(settings.stat().st_mode) == 0o600
    settings.write_text("# mine\n")

    root.dpkg("--install", package)
    root.dpkg("--remove", "sandq")
    assert settings.read_text() == "# mine\n"
    assert not files_under(tmp_path / "usr")
    root.dpkg("--purge", "sandq")
    assert not settings.exists()


def test_destdir_stages_and_uninstall_leaves_only_the_settings(checkout, tmp_path):
    stage = tmp_path / "a stage"
    checkout.make("install", f"DESTDIR={stage}")
    unit = (stage / "usr/local/lib/systemd/system" / UNITS[0]).read_text()
    assert "ExecStart=/usr/local/bin/sandq worker" in unit
    assert "sandq.cfg:/etc/sandq/sandq.cfg\n" in unit
    (stage / "etc/sandq/sandq.cfg").write_text("# mine\n")

    checkout.make("install", f"DESTDIR={stage}")
    checkout.make("uninstall", f"DESTDIR={stage}")
    assert files_under(stage) == {"etc/sandq/sandq.cfg"}
    assert (stage / "etc/sandq/sandq.cfg").read_text() == "# mine\n"


@pytest.mark.parametrize("bad", ["relative", "/with space", "/100%", "/a,b"])
def test_a_prefix_that_the_units_cannot_hold_is_refused(checkout, tmp_path, bad):
    done = attempt(*checkout.command("install", f"PREFIX={bad}", f"DESTDIR={tmp_path}/"))
    assert done.returncode != 0
    assert "PREFIX must be an absolute path" in done.stderr
    assert not files_under(tmp_path)


def test_the_installed_settings_load(prefix):
    assert run(prefix / "bin/sandq", "tools", "--config", prefix / "etc/sandq/sandq.cfg")


def test_the_man_page_holds_every_word_of_the_help(prefix):
    page = prefix / "share/man/man1/sandq.1"
    done = attempt("groff", "-man", "-ww", "-Tutf8", "-P-cbou", "-rLL=200n", page)
    assert (done.returncode, done.stderr) == (0, "")
    pages = dict(help_pages(prefix / "bin/sandq"))
    assert ("audit", "list") in pages
    for command, text in pages.items():
        assert words(text.removeprefix("Usage:")) in words(done.stdout), command


def test_completion_offers_every_flag(prefix):
    for command, text in help_pages(prefix / "bin/sandq"):
        if flags := re.findall(r"^ {2}(?:-., | {4})(--\S+)", text, re.MULTILINE):
            assert complete(prefix, " ".join([*command, "--"])) == flags, command


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("wor", ["worker"]),
        ("--v", ["--version"]),
        ("help doc", ["doctor"]),
        ("audit e", ["export", "erase"]),
        ("audit list --json --si", ["--since"]),
        ("cache ", ["list", "warm", "prune"]),
        ("images ", ["list", "build"]),
        ("images build go --re", ["--rebuild"]),
        ("run main.py --loc", ["--local"]),
        ("run worker --lis", []),
        ("run -c --", []),
        ("run ", []),
        ("nonsense ", []),
    ],
)
def test_completion(prefix, line, offered):
    assert complete(prefix, line) == offered


@pytest.mark.parametrize("name", UNITS)
def test_systemd_accepts_the_unit_and_finds_it_confined(prefix, name):
    unit = prefix / "lib/systemd/system" / name
    done = attempt("systemd-analyze", "verify", "--man=no", unit)
    # A misspelt key is only a warning. Others concern the machine's own units.
    assert (done.returncode, re.findall(".*sandq.*", done.stderr)) == (0, [])
    run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


def test_supervisors_wait_longer_than_a_drain_takes():
    def number(path, pattern):
        return int(re.search(pattern, (ROOT / "config" / path).read_text(), re.DOTALL)[1])

    drains = {
        "worker": number("sandq.cfg", r"drain_timeout_s = (\d+)")
        + number("sandq.cfg", r"drain_grace_s = (\d+)"),
        "gateway": number("gateway.cfg", r"drain_timeout_s = (\d+)"),
    }
    for name, drain in drains.items():
        assert number(f"systemd/sandq-{name}.service", r"TimeoutStopSec=(\d+)") > drain
        assert number("docker/compose.yaml", rf"  {name}:.*?stop_grace_period: (\d+)s") > drain
