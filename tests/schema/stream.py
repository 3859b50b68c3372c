"""The migration files, and the generated migration's place among them."""

from typing import NamedTuple

from tests.schema.statements import SchemaError

GENERATED = "definitions"


class Stream(NamedTuple):
    earlier: list
    generated: object  # a path, at which there may be no file yet
    later: list


def read_stream(folder, released):
    """If no generated migration follows the released ones, its place is at the end."""
    paths = sorted(folder.glob("[!.]*.sql"), key=_order)
    generated = [path for path in paths[released:] if _purpose(path) == GENERATED]
    if len(generated) > 1:
        raise SchemaError(f"Keep only one of {' and '.join(path.name for path in generated)}.")
    if not generated:
        return Stream(paths, folder / f"{len(paths) + 1:04}_{GENERATED}.sql", [])
    index = paths.index(generated[0])
    return Stream(paths[:index], generated[0], paths[index + 1 :])


def renumber(folder, released):
    """Makes the unreleased numbers consecutive. Returns the renamed files' new paths."""
    paths, renamed = sorted(folder.glob("[!.]*.sql"), key=_order), []
    for position, path in enumerate(paths[released:], released + 1):
        target = path.with_stem(f"{position:04}_{_purpose(path)}")
        if target != path:
            if target.exists():
                raise SchemaError(f"Keep only one of {path.name} and {target.name}.")
            renamed.append(path.rename(target))
    return renamed


def scripts_of(paths):
    """By file name. Each also writes its row of the history, which capabilities refer to."""
    return {path.name: f"{path.read_text('utf-8')}\n;{history_row(path)}" for path in paths}


def history_row(path):
    position, checksum = int(path.name[:4]), "0" * 64
    values = f"{position}, '{path.stem}', '{checksum}', now_ms"
    return f"insert into schema_migrations select {values} from clock;"


def scripts_after(stream):
    """The later migrations, after the generated one's row of the history."""
    if not stream.later:
        return {}
    return {stream.generated.name: history_row(stream.generated)} | scripts_of(stream.later)


def _order(path):
    """A hand-written migration that has the generated one's number comes before it."""
    return path.name[:4], _purpose(path) == GENERATED, path.name


def _purpose(path):
    return path.stem.partition("_")[2]
