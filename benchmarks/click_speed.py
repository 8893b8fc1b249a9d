"""Seconds from a click to its pixels in headless Chromium, on a chair of 200,000 faces or more.

    python benchmarks/click_speed.py

Beside each is the time to draw the mesh again, which a viewer that colours the mesh itself would need for every click.
Without a graphics card, Chromium draws on the same cores that the server uses.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from reporting import print_table
from trimesh.remesh import subdivide

import partwise
from partwise.export.obj import encode_obj
from partwise.geometry.mesh import weld_and_ungroup
from partwise.geometry.triangles import triangulate
from partwise.shape import Shape
from partwise.synth.categories import GENERATORS

FACES, CLICKS = 200_000, 20
WINDOW = {"width": 1440, "height": 900}

# After each paint, read the pixels around the pointer, which also waits for the drawing to end.
PROBE = """
window.probe = { paints: [] };
for (const type of ["pointermove", "pointerup", "keydown"]) {
  addEventListener(type, (event) => Object.assign(probe, { [type]: event }), true);
}
const prototype = WebGL2RenderingContext.prototype, draw = prototype.drawArrays;
prototype.drawArrays = function (...parameters) {
  draw.apply(this, parameters);
  const { offsetX = 0, offsetY = 0 } = probe.pointermove ?? {}, pixel = new Uint8Array(4 * 81);
  this.readPixels(offsetX - 4, this.canvas.height - offsetY - 4, 9, 9, this.RGBA, this.UNSIGNED_BYTE, pixel);
  probe.paints.push({ time: performance.now(), pixel: String(pixel), isOnShape: pixel[4 * 40 + 3] > 0 });
};
"""
SHOWN_AFTER = """([type, any]) => {
  const start = probe[type].timeStamp, before = probe.paints.findLast(({ time }) => time < start);
  return probe.paints.find(({ time, pixel }) => time > start && (any || pixel !== before.pixel))?.time - start;
}"""


def large_chair():
    shape = GENERATORS["chair"](35).shape
    corners, face = triangulate(shape)
    vertices, faces, group = shape.vertices, shape.corners[corners], shape.groups.of_face[face]
    while len(faces) < FACES:
        (vertices, faces), group = subdivide(vertices, faces), np.repeat(group, 4)
    return Shape.from_arrays(vertices, faces, groups=replace(shape.groups, of_face=group))


@contextmanager
def served(*arguments):
    command = [sys.executable, "-m", "partwise", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[1]
        finally:
            process.terminate()


def shown_after(page, event, any_paint=False):
    milliseconds = page.wait_for_function(SHOWN_AFTER, arg=[event, any_paint], polling=300, timeout=10_000).json_value()
    return milliseconds / 1000


def time_page(title, browser, address, learning=False):
    """One row of the table."""
    start, page = time.perf_counter(), browser.new_page(viewport=WINDOW)
    page.add_init_script(PROBE)
    page.goto(address)
    page.wait_for_function("() => probe.paints.length", timeout=120_000)
    opening = time.perf_counter() - start
    box, rng, clicks, redraws = page.locator("canvas").bounding_box(), np.random.default_rng(0), [], []
    labels = page.locator(".label button")
    page.wait_for_timeout(8000)  # A model ranks the folder at first.
    while len(clicks) < CLICKS:
        page.keyboard.press("Escape")
        if labels.count():
            labels.nth(len(clicks)).click()
        page.mouse.move(*([box["x"], 0] + rng.uniform(0.3, 0.7, 2) * [box["width"], box["height"]]))
        page.keyboard.press("r")
        redraws.append(shown_after(page, "keydown", any_paint=True))
        page.wait_for_timeout(300)
        if page.evaluate("probe.paints.at(-1).isOnShape"):
            page.mouse.down()
            page.mouse.up()
            clicks.append(shown_after(page, "pointerup"))
            if learning and len(clicks) > 1 and (button := page.get_by_text("Learn from")).count():
                button.click()
    figures = np.median(clicks), max(clicks), np.median(redraws)
    page.close()
    return title, *(f"{seconds:.2f} s" for seconds in figures), f"{opening:.1f} s"


def time_pages(chair, browser, scratch):
    page = partwise.save(chair, partwise.split(chair), scratch / "chair", to="html")[1]
    yield time_page(f"A split's page, of {page.stat().st_size / 1e6:.1f} MB", browser, page.as_uri())
    for number, (form, shape, learning) in enumerate(
        [
            ("in pieces", chair, False),
            ("fused", weld_and_ungroup(chair), False),
            ("fused, while learning", weld_and_ungroup(chair), True),
        ]
    ):
        (folder := scratch / str(number)).mkdir()
        (folder / "chair.obj").write_bytes(encode_obj(shape))
        with served("annotate", folder, "--category", "chair") as address:
            yield time_page(f"`annotate` with a model, {form}", browser, address, learning)


def main():
    chair = large_chair()
    header = f"{chair.face_count:,} faces", "A click, median", "Slowest", "Drawing the mesh again", "Opening"
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as scratch:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--enable-unsafe-swiftshader"]
        )
        print_table(header, time_pages(chair, browser, Path(scratch)))


if __name__ == "__main__":
    main()
