"""The page's cost with a crowded inbox. Run `PYTHONPATH=tests python -m browser.measure`."""

import shutil
import statistics
import tempfile
from pathlib import Path

from browser.crowd import PHOTOS, Crowd
from browser.driving import FLAGS, elements, expect_inbox, press
from helpers import TINY
from playwright.sync_api import sync_playwright
from server.running import running

REPEATS = 7
SETTLING = 250  # ms for the answer and the next frames


def measure(page, url, crowd):
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def spent():
        page.wait_for_timeout(SETTLING)
        metrics = session.send("Performance.getMetrics")["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    def report(name, action, repeats=REPEATS, afterwards=()):
        times = []
        for _ in range(repeats):
            before = spent()
            action()
            times.append(spent() - before)
            size = elements(page)
            press(page, *afterwards)
        print(f"  {name:<28}{statistics.median(times):6.0f} ms {size:6} elements")

    def change():
        crowd.arrive([])
        with page.expect_response("**/api/inbox"):
            pass

    crowd.attach(page)
    report("open", lambda: (page.goto(url), expect_inbox(page, PHOTOS, 0)), repeats=1)
    print(f"  {len(crowd.thumbnails)} thumbnails fetched")
    page.get_by_role("option").first.focus()
    report("move the cursor", lambda: press(page, "ArrowRight"))
    report("scroll a screen", lambda: page.mouse.wheel(0, 800))
    report("open the class picker", lambda: press(page, "m"), afterwards=["Escape"])
    report("take up a changed inbox", change)
    report("confirm a photo", lambda: press(page, "c"))
    report("confirm a group", lambda: press(page, "Shift+C"))


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as scratch,
        running(Path(scratch, "new"), **TINY) as client,
        sync_playwright() as playwright,
    ):
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        for classes in (1000, 10):
            print(f"{PHOTOS} photos in {classes} classes; processor time of the page's main thread")
            with chromium.new_context(viewport={"width": 1280, "height": 800}) as context:
                measure(context.new_page(), str(client.base_url), Crowd(classes))
