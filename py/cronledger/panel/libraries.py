"""The panel's Dependences, as libraries."""

from typing import NamedTuple

from cronledger.model.errors.refusal import Refusal
from cronledger.panel.reader import Panel
from cronledger.scripts.libraries.names import Kind, Library, read_entry

KIND_OF_TYPE: dict[object, Kind] = {0: "node", 1: "python", 2: "system"}


class PanelLibraries(NamedTuple):
    libraries: list[Library]
    left_out: list[str]  # a sentence for each entry, safe to print


def panel_libraries(panel: Panel) -> PanelLibraries:
    libraries: list[Library] = []
    left_out = []
    for panel_type, text in panel.optional("Dependences", "dependences"):
        if panel_type not in KIND_OF_TYPE:
            left_out.append("An entry is left out: it is not for Node, Python or the system.")
            continue
        try:
            libraries += read_entry(KIND_OF_TYPE[panel_type], text).libraries
        except Refusal as refusal:
            left_out.append(refusal.sentence)
    return PanelLibraries(list(dict.fromkeys(libraries)), left_out)
