"""The page as its user finds things in it: by role and name."""

import re

from playwright.sync_api import expect

FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]


class Visit:
    """Collects what must never happen. `refusals` are the network errors that the test provokes."""

    def __init__(self, page, url, refusals):
        self.url, self.refusals, self.faults = url, [str(each) for each in refusals], []
        page.on("console", self.hear)
        page.on("request", self.see)
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))

    def hear(self, message):
        provoked = "Failed to load resource" in message.text and any(each in message.text for each in self.refusals)
        if message.type in ("error", "warning") and not provoked:
            self.faults.append(f"{message.text} at {message.location['url']}")

    def see(self, request):
        if not request.url.startswith((self.url, "blob:", "data:")):
            self.faults.append(f"a request to {request.url}")


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def heading(place, name):
    return place.get_by_role("heading", name=name, exact=True)


def dialog(page):
    return page.get_by_role("dialog").last


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=re.compile(f"^{name}")).click()


def photos_in(page, group):
    return page.get_by_role("listbox", name=group, exact=True).get_by_role("option")


def expect_inbox(page, review, ready, discarded=0):
    counts = page.get_by_role("navigation", name="Inbox").locator("span")
    expect(counts).to_have_text([f"{each:,}" for each in (review, ready, discarded)])


def expect_told(page, text):
    expect(page.locator(".toast").last).to_contain_text(text)


def choose(page, name, files):
    with page.expect_file_chooser() as chooser:
        button(page, name).click()
    chooser.value.set_files(files)


def drop(page, *paths):
    """As from a file manager, so that folders arrive as folders."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 200, "y": 300, "data": data})


def pick(page, name):
    page.get_by_role("combobox").fill(name)
    page.keyboard.press("Enter")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def tab_to(page, name):
    for _ in range(60):
        if focused(page) == name:
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"Tab does not reach {name}")


def elements(page):
    return page.evaluate("document.querySelectorAll('*').length")


def overflowing(page):
    """What sticks out at the side of the window, or makes it or a dialog scroll sideways."""
    return page.evaluate("""() => {
        const root = document.documentElement;
        const out = [...document.querySelectorAll("a, button, input, img, h1, h2, p")]
            .filter((each) => each.getBoundingClientRect().right > root.clientWidth + 1);
        const scrolling = [root, ...document.querySelectorAll("dialog")]
            .filter((each) => each.scrollWidth > each.clientWidth);
        return [...out, ...scrolling].map((each) => each.outerHTML.slice(0, 120));
    }""")
