"""The page at /ui/, in Chromium. After every test, the console must be empty, and no request may
have gone anywhere but to the gateway."""

import json
import re
from base64 import b64encode
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import quote

import psycopg2
import pytest
from selenium.webdriver.common.keys import Keys

from audited import add_run, unique
from harness import ROOT, Deployment, wait_until
from harness.browser import PREFIX, Browser, Bystander, PrefixProxy
from harness.gateway import KEY, Gateway
from harness.sessions import Session, ok

AUDIT_KEY = "key-that-reads-the-audit"
READER_KEY = "key-that-only-reads"
SETTINGS = f"""gateway = {{ keys = {{
    auditor = {{ tenant = "default"; key = "{AUDIT_KEY}"; audit = true; }};
    reader = {{ tenant = "other"; key = "{READER_KEY}"; audit = true; read_only = true; }};
}}; }};"""
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501

# The lowest ratio of a text's luminance to that of what is behind it, as WCAG defines it.
LOWEST_CONTRAST = """
const canvas = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
function luminance(colours) {
  for (const colour of colours) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
  const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => c / 255)
    .map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
}
const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
return Math.min(...[...document.querySelectorAll('body *')]
  .filter((e) => e.checkVisibility() && [...e.childNodes].some((n) => n.data?.trim()))
  .map((e) => luminance(behind(e)) / luminance([getComputedStyle(e).color]))
  .map((ratio) => Math.max(ratio, 1 / ratio)));
"""


@pytest.fixture(scope="module")
def site(_services, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui")
    with ExitStack() as stack:
        deployment = stack.enter_context(closing(Deployment(_services, folder)))
        deployment.start_worker()
        gateway = Gateway(deployment, config=SETTINGS)
        proxy = stack.enter_context(closing(PrefixProxy(gateway)))
        yield SimpleNamespace(
            deployment=deployment,
            gateway=gateway,
            proxy=proxy,
            bystander=stack.enter_context(closing(Bystander())),
            browser=stack.enter_context(closing(Browser(proxy.url, folder))),
        )


@pytest.fixture
def page(site):
    browser = site.browser
    if browser.key != AUDIT_KEY:
        browser.sign_in(AUDIT_KEY)
    yield browser
    browser.leave_frame()
    browser.emulate()
    assert browser.console() == []
    assert not site.bystander.was_called()
    assert all(re.match(f"{PREFIX}/(ui|v1/)", path) for path in site.proxy.paths)
    assert not any("key-" in path for path in site.proxy.paths)


def number_of(site, result: dict) -> int:
    return site.deployment.sql("SELECT run FROM code_executions WHERE id = %s", [result["id"]])[
        0
    ].run


def run(site, language: str, code: str, **fields) -> int:
    return number_of(site, site.deployment.run(language, code, **fields))


def record(site, **columns) -> int:
    """A run that is only written to the audit."""
    return add_run(site.deployment, unique(), **columns)


def repeat(site, number: int, times: int) -> None:
    """Add copies of a recorded run."""
    columns = "tenant, id, status, holds_id, worker, user_id, session, session_run, job, result"
    site.deployment.sql(
        f"INSERT INTO code_executions ({columns}) "
        f"SELECT {columns} FROM code_executions, generate_series(1, %s) WHERE run = %s",
        [times, number],
    )


def display(forms: dict) -> str:
    """A turn's code, whose value has these forms."""
    return f"type('Shown', (), {{'_repr_mimebundle_': lambda *_, **__: {forms!r}}})()"


def assert_refusals(page, *statuses: int) -> None:
    """Chromium logs each answer that is an HTTP error."""
    assert [int(re.search(r"status of (\d+)", line)[1]) for line in page.console()] == [*statuses]


def test_its_files_need_no_key_and_come_with_a_strict_policy(site):
    folder = ROOT / "worker/ui"
    for file in filter(lambda path: path.is_file(), folder.rglob("*")):
        answer = site.gateway.get(f"/ui/{file.relative_to(folder)}", key=None)
        assert (answer.status, answer.body) == (200, file.read_bytes())
        assert answer.headers["X-Content-Type-Options"] == "nosniff"
        assert answer.headers["Referrer-Policy"] == "no-referrer"
        assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
    policy = site.gateway.get("/ui/", key=None).headers["Content-Security-Policy"]
    assert "unsafe" not in policy
    assert "frame-ancestors 'none'" in policy
    assert "require-trusted-types-for 'script'" in policy
    for path in ("/ui/absent.js", "/ui/../config/gateway.cfg", "/ui/views"):
        assert site.gateway.get(path, key=None).refusal == (404, "not_found")


def test_the_key_is_asked_for_once_and_its_rights_are_explained(site, page):
    page.press("Sign out")
    page.key = None
    page.driver.get(f"{site.proxy.url}/ui#/overview")
    page.find("#key")
    page.focused.send_keys("key-that-is-wrong", Keys.ENTER)
    page.wait_for_text("the API key is wrong", "[role=alert]")
    assert_refusals(page, 401)

    page.focused.send_keys(KEY, Keys.ENTER)
    page.wait_for_text("audit = true")
    page.driver.refresh()
    page.wait_for_text("audit = true")
    assert page.driver.current_url == f"{page.url}#/overview"
    assert page.script("return [localStorage.length, document.cookie]") == [0, ""]

    number = record(site)
    page.sign_in(READER_KEY)
    page.wait_for_text("Nothing has run yet")
    page.open(f"/runs/{number}")
    assert page.text("h1") == "Not found"
    assert_refusals(page, 404)
    page.open("/try")
    assert "read_only = true" in page.text()


def test_filters_and_pages_survive_reload_and_back(site, page):
    repeat(site, record(site, user_id="a&b=c"), 50)
    failed = record(site, user_id="a&b=c", status="error")
    record(site)

    page.open("/runs")
    page.find("[name=user]").send_keys("a&b=c", Keys.ENTER)
    page.wait_for_text("Filters (1)")
    assert page.focused.get_attribute("name") == "user"
    newest = page.texts("a.row-link")
    assert (len(newest), newest[0]) == (50, str(failed))

    page.press("Older")
    page.wait_for_text("Newest")
    page.driver.refresh()
    page.wait_for_text("Newest")
    oldest = page.texts("a.row-link")
    assert (len(oldest), len({*oldest, *newest})) == (2, 52)

    page.press(oldest[1])
    page.wait_for_text(f"Run {oldest[1]}", "h1")
    assert page.focused.tag_name == "h1"
    page.driver.back()
    page.wait_for_text("Newest")
    assert page.focused.text == oldest[1]

    page.open("/runs?user=a%26b%3Dc&status=error&since=1h&tenant=default")
    assert page.texts("a.row-link") == [str(failed)]
    page.open("/runs?since=soon")
    assert "since" in page.text("[role=alert]")
    assert page.find("[name=since]").get_attribute("value") == "soon"
    assert_refusals(page, 400)


def test_a_late_answer_does_not_replace_a_newer_view(site, page):
    with closing(psycopg2.connect(site.deployment.database_url)) as blocker:
        blocker.cursor().execute("LOCK TABLE scoring_backfill")
        page.script("location.hash = '/runs?batch=late'")
        wait_until(lambda: "batch=late" in "".join(site.proxy.paths), 30, "the slow read")
        page.open("/try")
    page.driver.execute_async_script(
        "fetch('../v1/runs?batch=a', {headers: {'X-API-Key': arguments[0]}})"
        ".then((answer) => answer.text()).then(arguments[1])",
        AUDIT_KEY,
    )
    assert page.text("h1") == "Try it"


def test_markup_in_every_field_stays_text(site, page):
    url = site.bystander.url.removeprefix("http:")
    markup = f"\"'><img class=injected src={url} onerror=ran=1><script>ran=1</script>\u202e\x1b"
    shown = markup.replace("\u202e", "\\u202e").replace("\x1b", "\\x1b")
    path = "<img class=injected src=x onerror=ran=1>.txt"
    context = dict.fromkeys(["user_id", "agent_id", "task", "batch"], markup)
    given = {"context": context, "files": [{"path": path, "content": markup}], "args": [markup]}
    code = f"""import sys  # {markup}
print(input()); result = {{sys.argv[1]: sys.argv[1]}}
open("out" + {path!r}, "w").write(sys.argv[1])
raise type(sys.argv[1], (Exception,), {{}})(sys.argv[1])"""
    cases = [{"name": markup, "stdin": markup, "expected_stdout": f"not {markup}"}]
    test = {"path": "test_it.py", "content": f"def test_it(): assert 0, {markup!r}"}
    process = {"process": markup, "command": f"# {markup}"}
    session = Session(site.deployment.client(), markup, context=context).open()
    session.run(display({"text/plain": markup, "text/markdown": markup}), input=markup)
    ok(site.deployment.call({"op": "process.start", "session": markup, **process}))
    opened = number_of(site, session.write(path, b"x")) - 3
    session.close()
    wrong_types = {"code": {"toString": markup}, "files": [None, {"path": [1]}], "cases": markup}
    numbers = [
        run(site, "python", code, stdin=markup, input={markup: markup}, id=markup, **given),
        run(site, "python", "print(input())", cases=cases, **given),
        run(site, "python", "", tests={"framework": "pytest", "files": [test]}, **given),
        number_of(site, site.deployment.call({"language": markup, **wrong_types, "tests": 1})),
        number_of(site, site.deployment.call(markup.encode())),
    ]

    views = [f"/runs/{number}" for number in numbers]
    views += [f"/runs?user={quote(markup)}", f"/sessions/{opened}", f"/batches/{quote(markup, '')}"]
    for view in views:
        page.open(view)
        page.script("for (const each of document.querySelectorAll('details')) each.open = true")
        wait_until(lambda: not page.texts("details > summary:only-child"))
        assert page.text("h1") not in ("That failed", "Not found"), page.text()
        assert shown in page.text() or view == f"/runs/{numbers[3]}", view
        assert not re.search("[\u202e\x1b]", page.text() + page.driver.title)
        assert page.texts(".injected, body script") == []
        assert page.script("return window.ran") is None


def test_a_job_s_html_and_svg_are_shown_only_in_a_sandbox(site, page):
    url = site.bystander.url
    active = f"""<script>document.body.id = "ran"; fetch("{url}")</script>
        <img src="{url}" onerror="document.body.id = 'ran'">
        <meta http-equiv="refresh" content="0;{url}">"""
    html = f"""<p style="color: rgb(1, 2, 3)">shown</p>{active}<a href="{url}">link</a>
        <link rel="preconnect" href="{url}"><iframe src="{url}"></iframe>"""
    svg = f'<svg width="9" height="9" onload="fetch(\'{url}\')"><image href="{url}"/></svg>'
    session = Session(site.deployment.client()).open()
    turns = [
        display({"text/html": html}),
        display({"image/svg+xml": svg}),
        display({"text/html": "<table border=1><tr><td>71</td></tr></table>"}),
        display({"text/html": "<div></div><script>draw()</script>"}),
        display({"image/png": PNG}),
        display({"text/html": "<div>" * 100_000 + "deep"}),
    ]
    numbers = [number_of(site, ok(session.run(code))) for code in turns]
    session.close()

    page.open(f"/sessions/{numbers[0] - 1}")
    assert "It shows nothing without its scripts" in page.text()
    assert "It is too large" in page.text()
    assert page.find("img.picture").get_property("naturalWidth") == 1
    assert page.texts("main svg, main table") == []
    page.enter_frame(0)
    assert page.script("return [origin, document.body.id]") == ["null", ""]
    assert page.find("p").value_of_css_property("color") == "rgba(1, 2, 3, 1)"
    assert page.texts("a, link, iframe") == []
    page.leave_frame()
    page.enter_frame(1)
    page.find("svg")
    page.leave_frame()
    page.enter_frame(2)
    assert page.texts("td") == ["71"]
    assert page.find("td").value_of_css_property("text-align") == "right"
    page.leave_frame()
    assert page.console() == []

    # The frame alone is enough, were anything left in the markup.
    inner = "document.querySelector('iframe').contentDocument.querySelector('iframe')"
    source = f"{inner}.onload = () => arguments[1](); {inner}.srcdoc = arguments[0]"
    page.driver.execute_async_script(source, f"<p>left in</p>{active}")
    page.enter_frame(0)
    assert page.script("return [document.body.id, document.body.firstChild.innerText]") == [
        "",
        "left in",
    ]
    page.console()


def test_a_run_shows_its_exception_and_downloads_its_files_and_blobs(site, page):
    blob = site.gateway.post("/v1/blobs", b"\xff<script>").json["blob"]
    code = f"""import base64
open("page.html", "w").write("<script>opener.ran = 1</script>")
open("dot.png", "wb").write(base64.b64decode({PNG!r}))
eval("1 / 0")"""
    files = [{"path": "big.bin", "blob": blob}]
    page.open(f"/runs/{run(site, 'python', code, files=files, input=2**70 + 1, policy='warn')}")

    assert page.find("mark.line").get_attribute("data-number") == "4"
    assert "ZeroDivisionError at line 4" in page.text("[role=alert]")
    assert str(2**70 + 1) in page.texts("pre")
    assert "Findings" in page.texts("h2")
    assert page.find("img[alt='dot.png']").get_property("naturalWidth") == 1
    for name in ("page.html", "big.bin"):
        page.press("Download", f"//div[@class='file'][contains(., '{name}')]")
    assert page.downloaded("page.html") == b"<script>opener.ran = 1</script>"
    assert page.downloaded("big.bin") == b"\xff<script>"
    assert len(page.driver.window_handles) == 1


def test_a_batch_leads_to_the_difference_of_a_failed_case(site, page):
    cases = [
        {"name": "short", "stdin": "1", "expected_stdout": "1\n"},
        {"name": "long", "stdin": "4", "expected_stdout": "1\n2\nthree\n4\n"},
    ]
    for task, count in (("easy", 1), ("hard", 1), ("hard", 2)):
        context = {"batch": "week/1", "task": task}
        wrong = run(site, "bash", "seq $(cat)", cases=cases[:count], context=context)

    page.open("/batches/week%2F1")
    assert page.texts("[aria-label=Tasks] tbody tr") == ["hard2150%", "easy11100%"]
    assert "pass@175%" in page.texts(".figures > div")
    page.press("1", "//tr[contains(., 'wrong_answer')]")
    page.press(str(wrong), "//table[@aria-label='Runs']")
    page.wait_for_text("1 of 2 accepted")
    assert page.texts(".list summary .name") == ["long", "short"]
    assert (page.texts("del"), page.texts("ins")) == (["three"], ["3"])


def test_a_replay_is_shown_beside_its_original(site, page):
    number = run(site, "bash", "echo first; tee id </proc/sys/kernel/random/uuid; echo last")
    page.open(f"/runs/{number}")
    old = page.texts("pre")[1].split()[1]
    page.press("Replay")
    page.wait_for_text("different", ".heading")
    assert page.path == f"/replays/{number + 1}"
    page.open(f"/runs/{number + 1}")
    page.press("compare")
    page.wait_for_text("different", ".heading")

    assert page.texts("main > section h3") == ["stdout", "files/id"]
    [new] = page.texts("ins")
    assert page.texts("del") == [old] != [new]
    assert page.texts(".columns pre") == [f"first\n{each}\nlast\n" for each in (old, new)]

    site.deployment.sql("UPDATE code_executions SET result = NULL WHERE run = %s", [number])
    page.open(page.path)
    assert "They are not compared" in page.text()
    assert_refusals(page, 409)


def test_output_has_its_colours_and_hides_nothing(site, page):
    printed = "\x1b[1;31mred\x1b[m\x1b[K \x1b[8;30;40mseen\x1b[48;5;1;92mgreen\x1b[2J"
    printed += "\x1b[38;2;1;1;1mplain\x1b[38:5:5;999m" + "m\n" * 300
    result = {"status": "error", "stdout": printed}
    result["exception"] = {"type": "E", "message": "", "traceback": "\x1b[36mtrace"}
    page.open(f"/runs/{record(site, job={'code': printed[:7]}, result=result)}")

    code, stdout, _ending, traceback = page.texts("pre")
    assert (code, traceback) == ("\\x1b[1;31m", "trace")
    assert stdout.startswith("red seengreen\\x1b[2Jplainm\n")
    assert page.texts("pre .bold, pre .green, pre .cyan") == ["red", "green\\x1b[2J", "trace"]
    page.press("Show more")
    assert "".join(page.texts("pre .magenta")) == "m\n" * 300
    for scheme in ("light", "dark"):
        page.emulate(scheme=scheme)
        assert page.script(LOWEST_CONTRAST) >= 4.5


def test_a_session_is_paged_and_shows_its_uploads_and_how_to_replay_it(site, page):
    files = [
        {"path": "a.py", "content_base64": b64encode("é = 1".encode()).decode()},
        {"path": "b.bin", "content_base64": "AAAA" * 2**19, "offset": 4096},
    ]
    step = {"session": "uploads", "session_run": 1 << 40, "op": "session.write", "wall_ms": 0}
    # The gateway gives no two of these in one answer.
    numbers = [record(site, job={"files": files}, result={}, **step) for _ in range(2)]
    repeat(site, record(site, job={"code": "later"}, result={}, **step), 18)

    page.open(f"/sessions/{1 << 40}")
    assert len(page.texts(".step")) == 20
    assert page.texts(".file .muted")[:2] == ["6 B", "1.5 MiB · a piece, from byte 4,096"]
    assert len(page.texts(".file summary")) == 2
    page.find(".file summary").send_keys(Keys.ENTER)
    page.wait_for_text("é = 1", "pre")
    page.press("Later")
    page.wait_for_text("First steps")
    assert page.texts("pre") == ["later"]
    page.open(f"/runs/{numbers[0]}")
    assert f"sandq replay --run {numbers[0]}" in page.text()
    assert "0 ms" not in page.text()


@pytest.mark.slow
def test_a_search_under_two_filters_goes_on_past_empty_answers(site, page):
    oldest = record(site, age="2 days", user_id="u", agent_id="a")
    site.deployment.sql(
        "INSERT INTO code_executions (tenant, id, status, holds_id, worker, started_at, user_id, "
        "agent_id) SELECT 'default', n, 'ok', false, 'w', now() - interval '1 day', "
        "(ARRAY['u'])[mod(n, 2)], (ARRAY['a'])[mod(n + 1, 2)] FROM generate_series(1, 230000) AS n"
    )
    page.open("/runs?user=u&agent=a")
    assert "No match so far" in page.text()
    page.press("Search older runs")
    page.wait_for_text("Newest")
    assert page.texts("a.row-link") == [str(oldest)]


@pytest.mark.slow
def test_a_session_tells_of_wakes_and_forks(site, page):
    client = site.deployment.client()
    session = Session(client).open()
    opened = number_of(site, session.run("x = 41")) - 1
    ok(session.step("snapshot", snapshot="saved"))
    ok(session.step("pause"))
    session.run("x + 1")
    fork = Session(client)
    forked = number_of(site, ok(fork.step("open", **{"from": "saved"})))
    for each in (session, fork):
        each.close()

    page.open(f"/sessions/{forked}")
    page.press("another session")
    page.wait_for_text(session.name, "h1")
    assert page.path == f"/sessions/{opened}"
    steps = page.texts(".step")
    assert [index for index, step in enumerate(steps) if "woke" in step] == [4]
    assert page.texts(".step pre")[-2:] == ["x + 1", "42"]


def test_a_running_run_updates_itself_and_an_erased_one_says_so(site, page):
    job = {"id": "slow", "language": "bash", "code": "sleep 25 # private"}
    site.gateway.post("/v1/jobs?wait=false", job)
    site.gateway.wait_for_status("slow", "running")
    page.open(f"/runs/{number_of(site, job)}")
    assert "It is still running" in page.text()
    site.gateway.call("DELETE", "/v1/jobs/slow")
    page.wait_for_text("cancelled", ".heading")

    assert site.deployment.cli("audit", "erase", "--id", "slow").returncode == 0
    page.open(page.path)
    assert "Erased at" in page.text()
    assert "private" not in page.text()


def test_try_it_streams_stops_and_links_to_its_run(site, page):
    page.open("/try")
    page.find("[name=language]").send_keys("python")
    page.find("[name=code]").clear()
    code = "import time\nif True:\n  print(input() * 2)\ntime.sleep(25)"
    page.find("[name=code]").send_keys(code, Keys.TAB)
    page.focused.send_keys("<b>", Keys.CONTROL, Keys.ENTER)
    page.wait_for_text("<b><b>", "[role=log]")
    page.press("Stop")
    page.wait_for_text("cancelled", "h2")
    page.press("run ")
    page.wait_for_text("cancelled", ".heading")
    assert "Replay" not in page.text(".heading")
    indented = code.replace("\ntime", "\n  time")
    assert page.texts("pre") == [indented, "<b>", "<b><b>\n"]
    page.driver.back()
    assert page.find("[name=code]").get_property("value") == indented

    page.open(f"/runs/{run(site, 'bash', 'echo again', args=['a'])}")
    page.press("Edit and run")
    page.wait_for_text("leaves out that job's args.")
    page.press("Run", "//form")
    page.wait_for_text("run ", "h2")
    assert page.texts("pre") == ["again\n"]


def test_the_overview_has_charts_their_figures_and_the_workers(site, page):
    worker = site.deployment.run("bash", "false")["worker"]
    total = site.gateway.get("/v1/stats?since=1h", key=AUDIT_KEY).json["total"]
    page.open("/overview")
    page.find("svg[role=img][aria-label^='Failures'] rect:not([height='0'])")
    page.find("summary").send_keys(Keys.ENTER)
    page.find("details table")
    assert sum(map(int, page.texts("details td:nth-child(2)"))) == total["runs"]
    assert sum(map(int, page.texts("details td:last-child"))) == total["failed"]
    page.wait_for_text(worker)
    assert page.texts("[aria-label=Queues] td")[:2] == ["jobs", "0"]


@pytest.mark.slow
def test_a_huge_result_is_shown_a_piece_at_a_time(site, page):
    number = run(site, "bash", "true", cases=[{}])
    stdout = "first\n" + "\x1b.\n" * 2_000_000 + "x" * 8_000_000 + "\nlast"
    result = {"id": "huge", "status": "ok", "exit_code": 0, "stdout": stdout, "stderr": ""}
    result["cases"] = [{"status": "ok", "verdict": "accepted", "passed": True}] * 10_000
    # Running that many cases would take a minute.
    site.deployment.sql(
        "UPDATE code_executions SET result = %s WHERE run = %s",
        [json.dumps(result).encode(), number],
    )

    page.open(f"/runs/{number}")
    assert "10,000 of 10,000 accepted" in page.text()
    assert page.script("return document.querySelectorAll('*').length") < 2000
    assert len(page.text()) < 20_000
    assert page.texts("pre")[-1].endswith("x\nlast")
    page.press("Show more (9,950 left)")
    assert page.focused.text.startswith("accepted")
    assert len(page.texts(".list summary")) == 100
    page.press("Download all")
    assert page.downloaded("stdout.txt") == stdout.encode()


def test_every_view_fits_a_narrow_screen_and_has_contrast_in_both_schemes(site, page):
    long = "w" * 200
    context = dict.fromkeys(["user_id", "agent_id", "task", "batch"], long)
    cases = [{"name": long, "expected_stdout": "other"}]
    judged = run(site, "bash", f"echo {long}\x1b", cases=cases, context=context)
    session = Session(site.deployment.client(), long).open()
    opened = number_of(site, session.run(f"{long} / 0")) - 1
    session.close()

    views = [
        "/runs",
        f"/runs/{judged}",
        f"/sessions/{opened}",
        f"/batches/{long}",
        "/overview",
        "/try",
    ]
    for view in views:
        page.open(view)
        assert page.texts("main .card")
        for scheme in ("light", "dark"):
            page.emulate(360, scheme)
            assert page.script("return document.documentElement.scrollWidth") <= 360, view
            assert page.script(LOWEST_CONTRAST) >= 4.5, (view, scheme)
