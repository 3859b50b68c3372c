"""A browser without script, on the handlers in this process."""

import re
from html import unescape
from html.parser import HTMLParser

PASSWORD = "correct horse"
P = "/p/default"


class Page(HTMLParser):
    """Its fields as they would be sent, and where its links and buttons lead."""

    def __init__(self, response):
        super().__init__()
        self.status, self.headers = response.status_code, response.headers
        self.html = response.get_data().decode(errors="replace")
        self.location = response.headers.get("Location")
        self.fields, self.links, self.buttons, self.tags, self._open = {}, [], [], [], None
        self.undo, self._into = None, None
        self.feed(self.html)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        self.tags.append(tag)
        name = found.get("name")
        if tag == "form":
            self._into = self.fields
            if "action" in found:
                self._into = {}
                self.undo = found["action"], self._into
        elif tag == "a":
            self.links.append(found["href"])
        elif tag == "button" and "formaction" in found:
            self.buttons.append(found["formaction"])
        elif tag == "input" and name and self._into is not None:
            if found.get("type") == "checkbox":
                self._into |= {name: "on"} if "checked" in found else {}
            elif found.get("type") != "file":
                self._into[name] = [*self._into.get(name, ()), found.get("value") or ""]
        elif tag in ("textarea", "select"):
            self._open = tag, name
        elif tag == "option" and ("selected" in found or self._open[1] not in self.fields):
            self.fields[self._open[1]] = found["value"]

    def handle_data(self, data):
        if self._open and self._open[0] == "textarea":
            self.fields[self._open[1]] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag in ("textarea", "select"):
            self._open = None

    @property
    def text(self):
        return " ".join(unescape(re.sub("<[^>]*>", " ", self.html)).split())

    def value(self, name):
        found = self.fields[name]
        return found if isinstance(found, str) else found[0]

    def about(self, name):
        """What stands beside the field."""
        found = re.search(f'(?s)id="about-{name}">(.*?)</div>', self.html)
        return " ".join(unescape(re.sub("<[^>]*>", " ", found[1])).split())

    def button(self, part):
        return next(url for url in self.buttons if part in url)


class Visitor:
    def __init__(self, app, **environ):
        self.client, self.csrf = app.test_client(), ""
        self.client.environ_base |= environ

    def get(self, path, **more):
        page = Page(self.client.get(path, **more))
        self.csrf = page.value("csrf") if "csrf" in page.fields else self.csrf
        return page

    def post(self, path, fields=None, **more):
        page = Page(self.client.post(path, data={"csrf": self.csrf, **(fields or {})}, **more))
        return self.post(page.location, fields) if page.status == 307 else page

    def send(self, path, shown=None, /, **typed):
        """Fills in the form of that page. None unticks a box."""
        fields = (shown or self.get(path)).fields | typed
        return self.post(path, {name: text for name, text in fields.items() if text is not None})

    def then(self, answer):
        assert answer.status == 303, answer.text
        return self.get(answer.location)

    def save(self, path, shown=None, /, **typed):
        return self.then(self.send(path, shown, **typed))

    def press(self, url, **fields):
        return self.then(self.post(url, {"back": f"{P}/tasks"} | fields))

    def undo(self, page):
        return self.then(self.post(*page.undo))

    def log_in(self, user, password=PASSWORD, code=""):
        return self.send("/login", user=user, password=password, code=code)
