"""A report in headless Chromium, with the network blocked."""

import csv
import io
import shutil
from pathlib import Path

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",  # without one, Chromium would emulate it
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 700}


def launch(playwright):
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)


class Visit:
    def __init__(self, browser, path, **context):
        self.requests, self.errors, self.file_names = [], [], []
        self._context = browser.new_context(**{"viewport": DESKTOP, "offline": True, **context})
        self._context.set_default_timeout(120_000)
        self._context.route(lambda url: url != path.as_uri(), self._block)
        self.page = self._context.new_page()
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.goto(path.as_uri())
        self.settle()

    def _block(self, route):
        self.requests.append(route.request.url)
        route.abort()

    def settle(self):
        """Waits for the events of the last change, and then for the drawing that they started."""
        self.page.evaluate("""async () => {
            for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
            await drawing;
        }""")

    def resize(self, viewport):
        self.page.set_viewport_size(viewport)
        self.settle()

    def card(self, title):
        return self.page.locator(".card").filter(has=self.page.get_by_role("heading", name=title, exact=True)).first

    def saved(self, title, button):
        with self.page.expect_download() as download:
            self.card(title).locator(f"[data-action={button}]").click()
        self.file_names.append(download.value.suggested_filename)
        return Path(download.value.path()).read_bytes().decode("utf-8-sig")

    def saved_rows(self, title):
        return list(csv.reader(io.StringIO(self.saved(title, "csv"), newline="")))

    def close(self):
        self._context.close()
