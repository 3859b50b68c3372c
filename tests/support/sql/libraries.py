"""The list of libraries, on either engine."""

import json


def put_libraries(db, *names, operation="library.add", kind="node", subject="operator"):
    asked = json.dumps([[kind, name] for name in names])
    return db.ask(
        "put_libraries", subject, project_id="p", operation=operation, libraries_json=asked
    )
