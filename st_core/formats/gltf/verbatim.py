"""Finding what our own GLB stored of each part."""

from collections.abc import Sequence

from ...geometry.arrays import Floats, Ints
from ...geometry.part import Part
from ..manifest import PRODUCT
from ..source import ModelFile
from ..stored import Stored
from .document import Document, Json
from .nodes import AT_REST


def stored_parts(file: ModelFile, parts: Sequence[Part]) -> dict[Part, Stored]:
    """For parts that were read from the file."""
    document = Document(file)
    if not str(document.tree["asset"].get("generator")).startswith(PRODUCT):
        return {}
    nodes = document.tree["nodes"]
    children = {child for node in nodes for child in node.get("children", ())}
    places, stored = {node.get("name"): index for index, node in enumerate(nodes) if "mesh" in node}, {}
    for part in (part for part in parts if part.name in places):
        node = nodes[places[part.name]]
        arrays = [_arrays(document, each) for each in document.item("meshes", node["mesh"])["primitives"]]
        if len(arrays) == (len(part.shape.paint.materials) if part.shape.paint and part.is_painted else 1):
            pose = {key: node[key] for key in AT_REST if key in node}
            stored[part] = Stored(None if places[part.name] in children else pose, arrays)
    return stored


def _arrays(document: Document, primitive: Json) -> tuple[dict[str, Floats], Ints]:
    attributes = {name: document.array(index) for name, index in primitive["attributes"].items()}
    return attributes, document.array(primitive["indices"]).reshape(-1, 3)
