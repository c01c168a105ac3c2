"""Debian's Chromium on a gateway's page, which it reaches through a proxy with a path prefix."""

import shutil
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.remote.webelement import WebElement

from .gateway import Gateway
from .waiting import wait_until

PREFIX = "/tools/sandq"
FLAGS = (
    "--headless",
    # Its own sandbox does not start as root.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    # It can reach nothing but the tests' servers.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
)


class PrefixProxy(ThreadingHTTPServer):
    """Serves a gateway under PREFIX, and notes every path that it is asked for."""

    request_queue_size = 64

    def __init__(self, gateway: Gateway) -> None:
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.gateway = gateway
        self.paths: list[str] = []
        self.url = f"http://127.0.0.1:{self.server_address[1]}{PREFIX}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _ProxyHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.server.paths.append(self.path)
        if not self.path.startswith(f"{PREFIX}/"):
            self.send_error(404)
            return
        self.headers.replace_header("Connection", "close")
        lines = [f"{self.command} {self.path.removeprefix(PREFIX)} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in self.headers.items()]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.gateway.connect() as upstream, suppress(ConnectionError):
            upstream.sendall("\r\n".join([*lines, "", ""]).encode() + body)
            while piece := upstream.recv(1 << 16):
                self.wfile.write(piece)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_) -> None:
        pass


class Bystander:
    """A port that no page has a reason to connect to."""

    def __init__(self) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._socket.setblocking(False)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/"

    def was_called(self) -> bool:
        try:
            self._socket.accept()[0].close()
        except BlockingIOError:
            return False
        return True

    def close(self) -> None:
        self._socket.close()


class Browser:
    def __init__(self, gateway_url: str, folder: Path) -> None:
        self.url = f"{gateway_url}/ui/"
        self.key: str | None = None
        self.downloads = folder / "downloads"
        program = shutil.which("chromedriver")
        assert program, "chromedriver is missing: run scripts/dev install test"
        options = webdriver.ChromeOptions()
        for flag in FLAGS:
            options.add_argument(flag)
        options.ignore_local_proxy_environment_variables()
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        self.driver = webdriver.Chrome(service=Service(program), options=options)
        saving = {"behavior": "allow", "downloadPath": str(self.downloads)}
        self.driver.execute_cdp_cmd("Browser.setDownloadBehavior", saving)
        self.emulate()

    def close(self) -> None:
        self.driver.quit()

    def emulate(self, width: int = 1280, scheme: str = "light", height: int = 900) -> None:
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        media = {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", media)

    def script(self, source: str, *args):
        return self.driver.execute_script(source, *args)

    def sign_in(self, key: str) -> None:
        if not self.driver.current_url.startswith(self.url):
            self.driver.get(self.url)
        self.script("sessionStorage.clear()")
        self.open("/runs")
        self.find("#key").send_keys(key, Keys.ENTER)
        self.wait_for_text("Sign out", "#account")
        self.key = key

    def open(self, path: str) -> None:
        """Go to a view as a link does, and wait until it is shown."""
        self.script(
            """document.querySelector('main').ariaBusy = 'true';
            history.pushState(null, '', '#' + arguments[0]);
            dispatchEvent(new Event('hashchange'))""",
            path,
        )
        self.find("main[aria-busy=false]")

    @property
    def path(self) -> str:
        return self.driver.current_url.partition("#")[2]

    @property
    def focused(self) -> WebElement:
        return self.driver.switch_to.active_element

    def find(self, selector: str) -> WebElement:
        return wait_until(
            lambda: self.driver.find_elements(By.CSS_SELECTOR, selector), 30, selector
        )[0]

    def texts(self, selector: str) -> list[str]:
        source = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.script(source, selector)

    def text(self, selector: str = "main") -> str:
        return "\n".join(self.texts(selector))

    def wait_for_text(self, text: str, selector: str = "main") -> None:
        wait_until(lambda: text in self.text(selector), 30, f"{text!r} in {selector}")

    def press(self, label: str, within: str = "") -> None:
        """Use the first link or button whose text starts so, by keyboard. `within` is an XPath."""
        path = f"{within}//*[self::a or self::button][starts-with(., '{label}')]"
        wait_until(lambda: self.driver.find_elements(By.XPATH, path), 30, path)[0].send_keys(
            Keys.ENTER
        )

    def downloaded(self, name: str) -> bytes:
        wait_until((self.downloads / name).exists, 30, f"the download of {name}")
        return (self.downloads / name).read_bytes()

    def enter_frame(self, index: int = 0) -> None:
        """Look into the sandboxed frame of a display, until `leave_frame`."""
        self.driver.switch_to.frame(self.driver.find_elements(By.TAG_NAME, "iframe")[index])
        self.driver.switch_to.frame(self.find("iframe[srcdoc]"))
        self.find("body > *")

    def leave_frame(self) -> None:
        self.driver.switch_to.default_content()

    def console(self) -> list[str]:
        """What was logged since the last call: errors, policy violations and failed requests."""
        return [entry["message"] for entry in self.driver.get_log("browser")]
