"""A tool that refreshes cookies all day, and what that costs a store."""

import os
import secrets

ROWS = 200
ROUND = 126  # writes from one whole version to the next


def cookie():
    return f"pt_key={secrets.token_urlsafe(150)};pt_pin={secrets.token_hex(5)};"


class CookieTool:
    def __init__(self, api, rows=ROWS):
        self.api, self.writes = api, 0
        self.values = [cookie() for _ in range(rows)]
        self.ids = api.add_envs(*(("COOKIE", value) for value in self.values))
        self.versions = {1: list(self.values)}

    def refresh(self, count):
        """Each row in its turn, which is the worst order."""
        for _ in range(count):
            place, self.writes = self.writes % len(self.ids), self.writes + 1
            self.values[place] = value = cookie()
            self.api.ok("PUT", "envs", {"id": self.ids[place], "name": "COOKIE", "value": value})
            self.versions[self.writes + 1] = list(self.values)


def stored_bytes(cli):
    """The tables with their indexes, and on PostgreSQL the secrets' files."""
    if cli.engine == "sqlite":
        return cli.sql("pragma page_count")[0][0] * cli.sql("pragma page_size")[0][0]
    tables = cli.sql(
        "select sum(pg_relation_size(oid)) from pg_class where relnamespace = 'ql3'::regnamespace"
    )
    return int(tables[0][0]) + sum(map(os.path.getsize, cli.home.glob("secrets/*/*")))
