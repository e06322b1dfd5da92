"""Canned answers of a server with 10,000 photos in its inbox and 1,000 classes."""

from helpers import pictures
from server.running import png

PHOTOS = 10_000


class Crowd:
    def __init__(self, classes=1000):
        self.names = [f"Product {number}" for number in range(classes)]
        self.photos = [self.photo(number, self.names[number % classes]) for number in range(PHOTOS)]
        self.revision, self.picture, self.thumbnails = 1, png(pictures("a", 1)[0]), set()

    @staticmethod
    def photo(number, name, doubt=None):
        doubt = 0.9 - 0.9 * number / PHOTOS if doubt is None else doubt
        sorting = {"suggestion": name, "nearest": name, "group": None, "doubt": doubt, "error": None}
        return {"id": f"{number:016x}", "name": f"{number}.jpg", "label": None, "discarded": False, **sorting}

    def arrive(self, photos):
        self.photos += photos
        self.revision += 1

    def attach(self, page):
        page.route("**/api/**", self.answer)

    def answer(self, route):
        path = route.request.url.split("/api/")[1]
        if path.endswith(("/thumbnail", "/preview")) or path.startswith("images/"):
            self.thumbnails.add(path)
            route.fulfill(body=self.picture, content_type="image/png")
        else:
            route.fulfill(json=getattr(self, path.split("/")[-1])(route.request))

    def health(self, request):
        inbox = {"revision": self.revision, "photos": len(self.photos), "sorted": len(self.photos), "problem": None}
        return {"version": "1", "name": "crowd", "read_only": False, "inbox": inbox, "limits": {"name": 200}}

    def info(self, request):
        return {"classes": self.names, "stored_images": 3000, "held_back_images": 0, "rollbacks": 0}

    def classes(self, request):
        return [{"name": name, "learned": 30, "cover": f"{row:016x}"} for row, name in enumerate(self.names)]

    def audit(self, request):
        return {"images": 3000, "suspects": [], "duplicates": [], "strays": [], "twins": []}

    def inbox(self, request):
        return {"revision": self.revision, "undo": 0, "learned": 0, "photos": self.photos}

    def decisions(self, request):
        changed = [
            {"id": id, "label": each.get("label"), "discarded": each["action"] == "discard"}
            for each in request.post_data_json["decisions"]
            for id in each["ids"]
        ]
        for change in changed:
            self.photos[int(change["id"], 16)].update(change)
        self.revision += 1
        return {"revision": self.revision, "undo": 1, "changed": changed}
