"""Headless browsers behind one interface, for the tests and the benchmark of the viewer."""

import base64
import importlib.util
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

Point = Sequence[float]

OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-sync",
    "--no-first-run",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]

OFFLINE_PREFERENCES: dict[str, Any] = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.network.url": "",
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
}

PATIENCE_SECONDS = 120


def missing() -> str | None:
    """What has to be installed before Chromium can start."""
    if not importlib.util.find_spec("selenium"):
        return "selenium"
    return next((name for name in ("chromium", "chromedriver") if not shutil.which(name)), None)


class Chromium:
    """With a mouse; or, while `touch` is set, as a phone."""

    def __init__(self) -> None:
        from selenium import webdriver
        from selenium.webdriver.chrome.service import Service

        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        flags = ["--headless=new", "--disable-gpu", "--disable-dev-shm-usage", *OFFLINE_FLAGS]
        for flag in flags + (["--no-sandbox"] if os.geteuid() == 0 else []):
            options.add_argument(flag)
        driver = webdriver.Chrome(options=options, service=Service(shutil.which("chromedriver")))
        driver.set_script_timeout(PATIENCE_SECONDS)
        self.driver = driver
        self.go, self.refresh, self.back = driver.get, driver.refresh, driver.back
        self.script, self.async_script = driver.execute_script, driver.execute_async_script
        self.screenshot, self.quit = driver.get_screenshot_as_png, driver.quit
        self.touch = False
        self.resize(1400, 900)

    def send(self, command: str, **parameters: Any) -> None:
        self.driver.execute_cdp_cmd(command, parameters)

    def emulate_touch(self, touch: bool) -> None:
        self.touch = touch
        self.send("Emulation.setTouchEmulationEnabled", enabled=touch, maxTouchPoints=2)

    def resize(self, width: int, height: int, scale: float = 1) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": scale}
        self.send("Emulation.setDeviceMetricsOverride", **size, mobile=self.touch)

    def prefer(self, scheme: str) -> None:
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.send("Emulation.setEmulatedMedia", features=features)

    def mouse(self, kind: str, point: Point, **more: Any) -> None:
        self.send("Input.dispatchMouseEvent", type=kind, x=point[0], y=point[1], **more)

    def fingers(self, kind: str, *points: Point) -> None:
        touches = [{"x": x, "y": y, "id": i} for i, (x, y) in enumerate(points)]
        self.send("Input.dispatchTouchEvent", type=kind, touchPoints=touches)

    def hover(self, point: Point) -> None:
        self.mouse("mouseMoved", point)

    def stroke(self, *points: Point, **more: Any) -> None:
        """Presses at the first point, and lets go at the last."""
        if self.touch:
            self.fingers("touchStart", points[0])
            for point in points[1:]:
                self.fingers("touchMove", point)
            self.fingers("touchEnd")
            return
        self.mouse("mousePressed", points[0], button="left", buttons=1, clickCount=1, **more)
        for point in points[1:]:
            self.mouse("mouseMoved", point, button="left", buttons=1)
        self.mouse("mouseReleased", points[-1], button="left", clickCount=1, **more)

    def press(self, key: str, shift: bool = False) -> None:
        text = {"text": key} if len(key) == 1 else {"text": "\r"} if key == "Enter" else {}
        for kind in ("keyDown", "keyUp"):
            self.send("Input.dispatchKeyEvent", type=kind, key=key, modifiers=8 * shift, **text)

    def errors(self) -> list[Any]:
        return [entry for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]


class Firefox:
    """Through Marionette, its own protocol: JSON messages, each after its length and a colon."""

    KEYS = {
        "Backspace": "\ue003",
        "Enter": "\ue006",
        "Shift": "\ue008",
        "Escape": "\ue00c",
        "ArrowLeft": "\ue012",
        "ArrowUp": "\ue013",
        "ArrowRight": "\ue014",
        "ArrowDown": "\ue015",
    }
    touch = False

    def __init__(self) -> None:
        self.folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        home = Path(self.folder.name)
        preferences = {**OFFLINE_PREFERENCES, "marionette.port": 0}
        (home / "user.js").write_text(
            "".join(f'user_pref("{key}", {json.dumps(it)});\n' for key, it in preferences.items())
        )
        self.process = subprocess.Popen(
            ["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", home],
            env={**os.environ, "HOME": str(home), "MOZ_CRASHREPORTER_DISABLE": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            self.connect(home / "MarionetteActivePort")
        except BaseException:
            self.quit()
            raise

    def connect(self, port: Path) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (port.exists() and port.read_text()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("Firefox did not start")
            time.sleep(0.05)
        address = ("127.0.0.1", int(port.read_text()))
        with socket.create_connection(address, PATIENCE_SECONDS) as connection:
            self.stream = connection.makefile("rwb")
        self.receive()
        self.send("NewSession", timeouts={"script": PATIENCE_SECONDS * 1000})

    def receive(self) -> Any:
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def send(self, command: str, **parameters: Any) -> Any:
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        if error:
            raise RuntimeError(f"{command}: {error['message']}")
        return (result or {}).get("value")

    def quit(self) -> None:
        self.process.kill()
        self.process.wait()
        self.folder.cleanup()

    def go(self, url: str) -> None:
        self.send("Navigate", url=url)
        self.listen()

    def refresh(self) -> None:
        self.send("Refresh")
        self.listen()

    def back(self) -> None:
        self.send("Back")

    def listen(self) -> None:
        self.script("window.errors = []; onerror = (message) => { errors.push(message) }")

    def errors(self) -> list[Any]:
        return list(self.script("return window.errors ?? []"))

    def script(self, text: str, *arguments: Any) -> Any:
        return self.send("ExecuteScript", script=text, args=arguments)

    def async_script(self, text: str, *arguments: Any) -> Any:
        return self.send("ExecuteAsyncScript", script=text, args=arguments)

    def screenshot(self) -> bytes:
        return base64.b64decode(self.send("TakeScreenshot", full=False))

    def resize(self, width: int, height: int) -> None:
        across, down = self.script("return [outerWidth - innerWidth, outerHeight - innerHeight]")
        self.send("SetWindowRect", width=width + across, height=height + down)

    def act(self, kind: str, *actions: dict[str, Any]) -> None:
        self.send("PerformActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    @staticmethod
    def move_to(point: Point) -> dict[str, Any]:
        return {"type": "pointerMove", "x": round(point[0]), "y": round(point[1])}

    def hover(self, point: Point) -> None:
        self.act("pointer", self.move_to(point))

    def stroke(self, *points: Point) -> None:
        first, *rest = map(self.move_to, points)
        down, up = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self.act("pointer", first, down, *rest, up)

    def press(self, key: str, shift: bool = False) -> None:
        values = [self.KEYS.get(it, it) for it in ["Shift"] * shift + [key]]
        downs = [{"type": "keyDown", "value": it} for it in values]
        self.act("key", *downs, *({"type": "keyUp", "value": it} for it in reversed(values)))
