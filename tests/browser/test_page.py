import json
import re
import subprocess
import sys

import pytest
from browser.crowd import PHOTOS, Crowd
from browser.driving import (
    button,
    choose,
    dialog,
    drop,
    elements,
    expect_inbox,
    expect_told,
    focused,
    go,
    heading,
    overflowing,
    photos_in,
    pick,
    press,
    tab_to,
)
from helpers import TINY, TINY_FLAGS, files_of, labelled, learner, pictures, write_classes
from playwright.sync_api import expect
from server.running import inbox, ok, png, sorted_inbox, upload

import twf

pytestmark = pytest.mark.slow

AWKWARD = ['<img src=x onerror="alert(1)">', "a/b?c=d&e#f %20+", "__proto__", "תפוח 🍏", "W" * 200]


def photo_file(name, seed=9):
    return {"name": f"{name}.png", "mimeType": "image/png", "buffer": png(pictures(name, 1, seed)[0])}


def labels(client):
    return {photo["name"]: photo["label"] for photo in inbox(client).values() if photo["label"]}


@pytest.fixture
def shop(serve, model):
    """A server that knows a to d, with three photos each of a and b to review."""
    client = serve(model)
    for name in "ab":
        upload(client, name, 3)
    assert [photo["suggestion"] for photo in sorted_inbox(client, 6).values()] == [*"aaabbb"]
    return client


@pytest.fixture
def command_line(stack, tmp_path):
    """The address of `twf serve` on a model that does not exist yet."""
    flags = ["--port", "0", "--json", "--epochs", "2", *TINY_FLAGS]
    command = [sys.executable, "-m", "twf", "serve", tmp_path / "new", *flags]
    process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
    stack.callback(process.terminate)
    return json.loads(process.stdout.readline())["url"]


def test_from_an_empty_model_to_a_corrected_and_rolled_back_one(visit, command_line, tmp_path):
    model, page = tmp_path / "new", visit(command_line)
    expect(heading(page, "Teach it with your photos")).to_be_visible()
    week = write_classes(tmp_path / "week", ["apple", "pear"])
    (week / "apple" / "notes.txt").write_text("not a photo")
    own = files_of(week / "apple")
    drop(page, week)
    expect_inbox(page, 0, 24)
    expect(photos_in(page, "apple")).to_have_count(12)
    button(page, "Learn 24 photos").click()
    expect(heading(page, "Learned 2 new classes")).to_be_visible()
    expect(button(page, "Roll back")).to_have_count(0)
    assert files_of(week / "apple") == own

    go(page, "Inbox")
    choose(page, "Add photos", sorted((write_classes(tmp_path / "later", ["kiwi"]) / "kiwi").iterdir()))
    expect_inbox(page, 12, 0)
    expect(page.get_by_role("progressbar")).to_be_hidden()
    expect(heading(page, "Not sorted yet")).to_be_hidden()
    page.get_by_role("option").first.focus()
    press(page, "Control+a", "m")
    pick(page, "kiwi")
    button(page, "Learn 12 photos").click()
    expect(heading(page, "Learned 1 new class")).to_be_visible()
    expect(heading(page, "What it knew before")).to_be_visible()
    button(page, "Keep it").click()
    expect(heading(page, "The inbox is empty")).to_be_visible()
    assert twf.info(model)["classes"] == ["apple", "pear", "kiwi"]

    go(page, "Try")
    choose(page, "Choose a photo", photo_file("plum"))
    answer = page.locator(".verdict h2")
    wrong = answer.text_content()
    expect(page.locator(".neighbours img")).to_have_count(5)
    page.get_by_role("switch", name="Show where it looked").check()
    expect(page.locator("canvas")).to_be_visible()
    button(page, "This is wrong…").click()
    pick(page, "plum")
    expect(answer).to_have_text("plum")

    go(page, "History")
    expect(page.get_by_role("heading", name=re.compile("^Update"))).to_have_count(3)
    expect(page.get_by_role("img", name="Right answers after each update")).to_be_visible()
    button(page, "Roll back").click()
    button(dialog(page), "Roll back").click()
    expect(page.get_by_role("heading", name=re.compile("^Update"))).to_have_count(2)
    assert twf.info(model)["classes"] == ["apple", "pear", "kiwi"]
    go(page, "Try")
    expect(answer).to_have_text(wrong)
    go(page, "Inbox")
    expect_inbox(page, 0, 1)


def test_decisions_can_be_undone_and_survive_a_reload(visit, shop):
    page = visit(shop.base_url)
    button(page, "Confirm: a").dblclick()
    expect_inbox(page, 3, 3)
    photos_in(page, "b").first.click()
    photos_in(page, "b").nth(1).click(modifiers=["Shift"])
    button(page.get_by_role("toolbar"), "Discard").click()
    expect_told(page, "Discarded 2 photos")
    page.reload()
    expect_inbox(page, 1, 3, 2)
    button(page, "Undo").click()
    expect_inbox(page, 3, 3)
    assert set(labels(shop).values()) == {"a"}

    button(page, "Discard: b").click()
    go(page, "Discarded")
    button(page, "Delete for good").click()
    button(dialog(page), "Cancel").click()
    assert len(inbox(shop)) == 6
    button(page, "Delete for good").click()
    button(dialog(page), "Delete").click()
    expect_inbox(page, 0, 3)


def test_the_keyboard_alone_is_enough(visit, shop):
    page = visit(shop.base_url)
    expect_inbox(page, 6, 0)
    order = [each.get_attribute("aria-label") for each in page.get_by_role("option").all()]
    names = [each.split(",")[0] for each in order]
    tab_to(page, order[0])
    press(page, "?")
    expect(heading(page, "Keyboard shortcuts")).to_be_visible()
    press(page, "d", "Escape")
    assert focused(page) == order[0]

    press(page, "c", "c")  # the second does not wait for the server
    expect_inbox(page, 4, 2)
    assert focused(page) == order[2]
    press(page, "ArrowDown", "Space", "ArrowRight", "Space", "m")
    page.keyboard.type("dumb cab")  # shortcuts, all of them
    press(page, "Enter")
    expect_told(page, "Labelled 2 photos")
    first = names[0][0]
    assert labels(shop) == {names[0]: first, names[1]: first, names[3]: "dumb cab", names[4]: "dumb cab"}
    assert focused(page) == order[5]

    press(page, "Enter", "ArrowLeft")
    expect(dialog(page)).to_contain_text(names[2])
    press(page, "d")
    expect(dialog(page)).to_contain_text(names[5])
    press(page, "Escape")
    expect(page.get_by_role("option")).to_be_focused()
    expect_inbox(page, 1, 4, 1)
    press(page, "u", "u")
    expect_inbox(page, 4, 2)
    press(page, "End", "Shift+C")
    expect_inbox(page, 1, 5)

    tab_to(page, "Learn 5 photos")
    press(page, "Enter")
    expect(button(page, "Keep it")).to_be_visible()
    tab_to(page, "Roll back")
    press(page, "Enter")
    assert focused(page) == "Cancel"
    press(page, "Tab", "Enter")
    expect_told(page, "Rolled back")
    press(page, "1")
    expect_inbox(page, 1, 5)


def test_classes_are_corrected_renamed_merged_and_removed(visit, serve, tmp_path):
    images, names = labelled("abcd", 16)
    names[0] = "b"
    student = learner(memory=100)
    student.learn((images, names))
    student.save(model := tmp_path / "model")
    client = serve(model)
    page = visit(client.base_url, "#classes")

    def stored(name):
        return len(ok(client.get("api/images", params={"label": name})))

    page.get_by_role("link", name="Take a look").click()
    button(page, "Yes, relabel: Is this “a”?").click()
    button(page, "Keep it").click()
    assert (stored("a"), stored("b")) == (16, 16)

    page.get_by_role("link", name="c 1").click()
    photos_in(page, "Stored photos").first.click()
    button(page, "Remove").click()
    assert stored("c") == 16
    button(dialog(page), "Remove").click()
    expect(page.get_by_role("option")).to_have_count(15)

    button(page, "Rename").click()
    page.keyboard.type("cherry\n")
    expect(heading(page, "cherry")).to_be_visible()
    button(page, "Undo").click()
    expect(heading(page, "c")).to_be_visible()
    button(page, "Merge").click()
    pick(page, "d")
    button(dialog(page), "Merge").click()
    expect(heading(page, "d")).to_be_visible()
    assert stored("d") == 31
    button(page, "Remove class").click()
    button(dialog(page), "Remove class").click()
    expect(page.get_by_role("main").get_by_role("listitem")).to_have_count(2)
    assert sorted(twf.info(model)["classes"]) == ["a", "b"]


def test_awkward_names_stay_text_and_nothing_scrolls_sideways_at_400_px(visit, serve, tmp_path):
    student = learner()
    student.learn(labelled(AWKWARD))
    student.save(tmp_path / "model")
    client = serve(tmp_path / "model")
    for name in AWKWARD:
        upload(client, name, 3)
    sorted_inbox(client, 15)
    page = visit(client.base_url, width=400)

    def check(shown):
        expect(shown).to_be_visible()
        assert overflowing(page) == []
        expect(page.locator("img[src=x]")).to_have_count(0)

    check(page.get_by_role("option").first)
    page.get_by_role("option").first.click()
    check(page.get_by_role("toolbar"))
    press(page, "Enter")
    check(button(page, "Next photo"))
    press(page, "m")
    check(dialog(page).get_by_role("option", name=AWKWARD[0]))
    pick(page, "constructor")
    expect_told(page, "“constructor”")
    press(page, "Escape", "Control+a", "c")
    expect_told(page, "Confirmed")
    go(page, "Ready")
    check(heading(page, "constructor New"))
    page.get_by_role("button", name=re.compile(r"^Learn \d+")).click()
    check(button(page, "Keep it"))
    for name in AWKWARD:
        go(page, "Classes")
        check(card := page.get_by_title(name, exact=True))
        card.click()
        check(heading(page, name))
        check(page.get_by_role("option").first)
    button(page, "Remove class").click()
    check(dialog(page))
    press(page, "Escape")
    go(page, "Try")
    choose(page, "Choose a photo", photo_file(AWKWARD[-1]))
    check(heading(page, AWKWARD[-1]))
    go(page, "History")
    check(button(page, "Roll back"))
    press(page, "?")
    check(dialog(page))


def test_uploads_name_what_they_refuse_and_a_single_folder_asks(visit, serve, tmp_path):
    client = serve(tmp_path / "new", **TINY)
    page = visit(client.base_url, refusals=[422])
    choose(page, "Add photos", [{"name": "<b>.png", "mimeType": "image/png", "buffer": b"text"}])
    expect(page.get_by_text("1 file could not be added")).to_be_visible()
    expect(page.get_by_role("listitem")).to_contain_text("<b>.png")

    folders = write_classes(tmp_path / "photos", {"kiwi": 120, "camera": 2})
    drop(page, folders / "kiwi")
    button(dialog(page), "Yes, label them").click()
    expect_inbox(page, 0, 120)
    choose(page, "Add a folder", folders / "camera")
    button(dialog(page), "No, sort them").click()
    expect_inbox(page, 2, 120)
    assert set(labels(client).values()) == {"kiwi"}


def test_a_harmful_update_warns_and_offers_the_remedy(visit, shop):
    upload(shop, "c", 12, label="cherry")
    page = visit(shop.base_url)
    button(page, "Learn 12 photos").click()
    expect(page.get_by_text("The new class “cherry” looks like “c”.")).to_be_visible()
    expect(page.get_by_text("No sign that this update did any harm.")).to_have_count(0)
    button(page, "Merge them").click()
    button(dialog(page), "Merge").click()
    expect(heading(page, "c")).to_be_visible()
    assert ok(shop.get("api/info"))["classes"] == [*"abcd"]


def test_learning_can_be_cancelled(visit, serve, tmp_path):
    client = serve(tmp_path / "new", **TINY | {"epochs": 100_000})
    for name in "ab":
        upload(client, name, 8, label=name)
    page = visit(client.base_url)
    button(page, "Learn 16 photos").click()
    expect(heading(page, "Learning…")).to_be_visible()
    page.reload()
    expect(page.get_by_role("progressbar")).to_be_visible()
    button(page, "Cancel").click()
    expect(heading(page, "Learning was cancelled")).to_be_visible()
    expect(button(page, "Learn 16 photos")).to_be_enabled()


def test_the_export_is_a_download(visit, shop):
    page = visit(shop.base_url, "#history")
    button(page, "Export").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename.endswith(".onnx")
    assert download.value.path().stat().st_size > 10_000


def test_a_decision_made_offline_is_taken_back_and_the_page_recovers(visit, shop):
    page = visit(shop.base_url, refusals=["ERR_INTERNET_DISCONNECTED"])
    expect_inbox(page, 6, 0)
    page.context.set_offline(True)
    expect(page.locator("#banners")).to_contain_text("Can’t reach twf")
    button(page, "Confirm: a").click()
    expect_told(page, "Can’t reach twf")
    expect_inbox(page, 6, 0)
    upload(shop, "c", 1)
    page.context.set_offline(False)
    expect_inbox(page, 7, 0)
    expect(page.locator("#banners")).to_be_empty()


def test_a_read_only_server_with_a_token_only_answers(visit, serve, model):
    token = "a+long/enough=token-for-a-test"
    client = serve(model, token=token, read_only=True)
    page = visit(client.base_url, "#classes", refusals=[401])
    page.get_by_label("Token").fill("wrong")
    press(page, "Enter")
    expect(page.get_by_role("alert")).to_have_text("That is not the right token.")
    page.keyboard.type(f"{token}\n")
    choose(page, "Choose a photo", photo_file("c"))
    expect(heading(page, "c")).to_be_visible()
    expect(page.get_by_role("navigation")).to_be_hidden()
    expect(page.get_by_role("button")).to_have_text(["Try another"])

    page = visit(client.base_url, f"#token={token}")
    expect(heading(page, "Try a photo")).to_be_visible()
    assert token not in page.url


def test_it_works_under_a_prefix(visit, shop):
    def forward(route):
        route.fulfill(response=route.fetch(url=route.request.url.replace("/tools/twf/", "/")))

    page = visit(f"{shop.base_url}tools/twf/", prepare=lambda page: page.route("**/tools/twf/**", forward))
    button(page, "Confirm: a").click()
    expect_told(page, "Confirmed 3 photos")
    go(page, "History")
    expect(page.locator("pre")).to_contain_text("/tools/twf/api/predict")
    page.goto("about:blank")  # or its next poll could go out with nothing to forward it
    page.unroute_all(behavior="ignoreErrors")


def test_a_crowd_is_windowed_and_polling_keeps_scroll_focus_and_selection(visit, shop):
    crowd = Crowd()
    page = visit(shop.base_url, prepare=crowd.attach)
    expect_inbox(page, PHOTOS, 0)
    assert elements(page) < 2000 and len(crowd.thumbnails) < 200
    page.get_by_role("option").first.focus()
    press(page, "End", "k", "k", "k", "k", "k", "Space")
    tile = page.get_by_role("option", selected=True)
    name, place = focused(page), tile.bounding_box()
    expect(tile).to_be_in_viewport()

    crowd.arrive([crowd.photo(PHOTOS + row, "Product 0", doubt=1) for row in range(30)])
    expect_inbox(page, PHOTOS + 30, 0)
    assert (focused(page), tile.bounding_box()) == (name, pytest.approx(place, abs=1))
    assert elements(page) < 2000

    press(page, "m")
    assert dialog(page).get_by_role("option").count() <= 31
    page.keyboard.type("uct 777\n")
    expect_told(page, "“Product 777”")
    go(page, "Classes")
    expect(page.get_by_text("Show more (940 left)")).to_be_visible()
    page.get_by_role("searchbox").fill("product 999")
    expect(page.get_by_role("main").get_by_role("listitem")).to_have_count(1)


def test_photos_that_are_hard_to_place_are_confirmed_only_one_by_one(visit, shop):
    crowd = Crowd()
    for photo in crowd.photos[:3]:
        photo["suggestion"] = None
    page = visit(shop.base_url, prepare=crowd.attach)
    photos_in(page, "Hard to place").first.focus()
    press(page, "Shift+C")
    button(page, "One by one: Hard to place").click()
    expect(dialog(page)).to_contain_text("Is it “Product 0”?")
    button(dialog(page), "Confirm").click()
    expect_told(page, "Confirmed 1 photo")
    assert [photo["label"] for photo in crowd.photos[:3]] == ["Product 0", None, None]
    expect(dialog(page)).to_contain_text("Is it “Product 1”?")


def test_a_large_group_is_folded_and_confirmed_whole(visit, shop):
    page = visit(shop.base_url, prepare=Crowd(classes=2).attach)
    page.get_by_role("button", name="Show all").first.click()
    page.mouse.wheel(0, 50_000)
    expect(page.get_by_role("option", name="0.jpg, Unsure", exact=True)).to_have_count(0)
    assert elements(page) < 2000
    button(page, "Confirm: Product 0").click()
    expect_inbox(page, PHOTOS // 2, PHOTOS // 2)
    expect(photos_in(page, "Product 1").first).to_be_in_viewport()
