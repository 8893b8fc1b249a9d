import shutil
import subprocess
import sys
import threading
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy.ndimage import distance_transform_edt
from werkzeug.serving import make_server

from partwise import read_parts
from partwise.export.obj import encode_obj
from partwise.viewer.editing import Annotation, AnnotationFile
from partwise.viewer.server import create_app
from partwise.viewer.session import AnnotationFolder


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.fail("these tests need Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--enable-unsafe-swiftshader"])


class Tab:
    """A page, and the pixels of its shape."""

    def __init__(self, page):
        self.page, self.errors, self.requests = page, [], []
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and self.errors.append(line.text))
        page.on("request", lambda request: self.requests.append(request.url))

    def settle(self):
        self.page.wait_for_selector("body:not([aria-busy=true]) canvas")
        self.page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")

    def pixels(self):
        """(H, W, 3) of the window, with all but the canvas white."""
        self.page.mouse.move(0, 0)
        self.settle()
        # The page's own policy forbids a style sheet that would hide them.
        hide = "(how) => document.querySelectorAll('aside, main > :not(canvas)').forEach((n) => n.style.opacity = how)"
        self.page.evaluate(hide, "0")
        picture = Image.open(BytesIO(self.page.screenshot())).convert("RGB")
        self.page.evaluate(hide, "")
        return np.array(picture, float)

    def showing(self, colour):
        """(N, 2) the x and y of the pixels that are this colour, in any light."""
        pixels = self.pixels()
        light = pixels @ colour / np.dot(colour, colour)
        return np.argwhere((np.abs(pixels - light[..., None] * colour).max(axis=2) < 3) & (light > 0.5))[:, ::-1]

    def point_on(self, colour):
        """The pixel of a colour that is farthest from any other."""
        mask = np.zeros((self.page.viewport_size["width"], self.page.viewport_size["height"]))
        mask[tuple(self.showing(colour).T)] = 1
        assert mask.any()
        return tuple(map(int, np.unravel_index(distance_transform_edt(mask).argmax(), mask.shape)))


@pytest.fixture
def visit(browser):
    """Opens an address or a file. The page must run without an error, and ask nothing of any other place."""
    visits = []

    def open_tab(where):
        address = where if isinstance(where, str) else where.as_uri()
        context = browser.new_context(viewport={"width": 1200, "height": 640}, offline=address.startswith("file"))
        visits.append((tab := Tab(context.new_page()), address))
        tab.page.goto(address)
        tab.settle()
        return tab

    yield open_tab
    for tab, address in visits:
        tab.page.context.close()
        assert not tab.errors
        assert all(url.startswith((address, "data:")) for url in tab.requests)


@pytest.fixture
def launch():
    """Starts a command that serves a page. Gives the process and the address."""
    processes = []

    def start(*arguments):
        command = [sys.executable, "-m", "partwise", *map(str, arguments), "--no-browser"]
        processes.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        return process, process.stdout.readline().split()[1]

    yield start
    for process in processes:
        with process:
            process.terminate()


@pytest.fixture
def host():
    """Serves routes from this process, which is quicker than starting a command. Gives the address."""
    servers = []

    def start(routes):
        servers.append(server := make_server("127.0.0.1", 0, create_app(routes, "secret"), threaded=True))
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        return f"http://127.0.0.1:{server.port}/secret/"

    yield start
    for server in servers:
        server.shutdown()


@pytest.fixture
def mesh(table, tmp_path):
    """A table with no labels. Its boxes are the top, four legs and two flaps, of six faces each."""
    path = tmp_path / "tables" / "table.obj"
    path.parent.mkdir()
    path.write_bytes(encode_obj(table(1).shape))
    return path


@pytest.fixture
def opened(mesh):
    """Opens that table, or another mesh, as a new run of the program would."""

    def open_afresh(path=mesh, force=False):
        folder = AnnotationFolder(path.parent)
        shape = folder.read(path)
        return Annotation(shape, AnnotationFile(path, folder.parts_path(path), shape, force), lambda *labels: None)

    return open_afresh


@pytest.fixture
def saved(mesh):
    """The label of each face, as the file on disk has it."""

    def labels(path=mesh):
        parts = read_parts(path.with_suffix(".parts.json"))
        assert parts.made_by is None
        return np.array([part.label for part in parts.parts])[parts.part_of]

    return labels
