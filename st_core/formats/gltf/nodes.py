"""glTF's tree of nodes, and their transforms."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ...geometry.arrays import Floats
from ...geometry.part import IDENTITY
from .document import Document, Json

INSTANCING, VISIBILITY = "EXT_mesh_gpu_instancing", "KHR_node_visibility"
AT_REST = {"translation": (0, 0, 0), "rotation": (0, 0, 0, 1), "scale": (1, 1, 1)}


class Nodes:
    def __init__(self, document: Document) -> None:
        self.document, entries = document, document.tree.get("nodes", [])
        children = {child for node in entries for child in node.get("children", ())}
        roots = [index for index in range(len(entries)) if index not in children]
        self.scene: Json = {"nodes": roots}
        if document.tree.get("scenes"):
            self.scene = document.item("scenes", document.tree.get("scene", 0))
        # Joints may lie outside the scene, so all nodes are placed.
        self._matrices: dict[int | None, Floats] = {None: IDENTITY}
        self._hidden: set[int | None] = set()
        for parent, index, node in self._below(roots):
            self._matrices[index] = self._matrices[parent] @ _matrix(node)
            if parent in self._hidden or not node.get("extensions", {}).get(VISIBILITY, {}).get("visible", True):
                self._hidden.add(index)

    def _below(self, roots: list[int]) -> Iterator[tuple[int | None, int, Json]]:
        """Each node's parent, index and entry: depth first, in the file's order."""
        waiting: list[tuple[int | None, int]] = [(None, root) for root in reversed(roots)]
        seen = set()
        while waiting:
            parent, index = waiting.pop()
            if index not in seen:
                seen.add(index)
                node = self.document.item("nodes", index)
                yield parent, index, node
                waiting += [(index, child) for child in reversed(node.get("children", ()))]

    def shown(self, by_index: bool) -> list[tuple[Json, Floats, bool]]:
        """The default scene's nodes, each with its matrix, and whether it is hidden: as listed, or depth first."""
        below = sorted(self._below(self.scene.get("nodes", [])), key=lambda entry: entry[1] * by_index)
        return [(node, self._matrices[index], index in self._hidden) for _, index, node in below]

    def instance_count(self, node: Json) -> int:
        """From the JSON alone."""
        return max((self.document.item("accessors", index)["count"] for index in _instancing(node).values()), default=1)

    def instances(self, node: Json) -> Floats:
        """[I, 4, 4]: where the node shows its mesh, in its own coordinates."""
        given = {name.lower(): self.document.array(index) for name, index in _instancing(node).items()}
        return _composed(given, self.instance_count(node)) if given else IDENTITY[None]

    def joints(self, index: int) -> Floats:
        """[J, 4, 4]: from a skinned mesh's coordinates to the scene's."""
        skin = self.document.item("skins", index)
        joints = np.array([self._matrices[joint] for joint in skin["joints"]])
        if "inverseBindMatrices" not in skin:
            return joints
        return joints @ self.document.array(skin["inverseBindMatrices"]).reshape(-1, 4, 4)[: len(joints)].swapaxes(1, 2)


def _instancing(node: Json) -> dict[str, int]:
    return dict(node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {}))


def _matrix(node: Json) -> Floats:
    return np.array(node["matrix"], float).reshape(4, 4).T if "matrix" in node else _composed(node, 1)[0]


def _composed(given: dict[str, Any], count: int) -> Floats:
    matrices = np.tile(np.eye(4), (count, 1, 1))
    if "rotation" in given:
        matrices[:, :3, :3] = Rotation.from_quat(np.array(given["rotation"], float)).as_matrix()
    matrices[:, :3, :3] *= np.reshape(given.get("scale", AT_REST["scale"]), (-1, 1, 3))
    matrices[:, :3, 3] = given.get("translation", AT_REST["translation"])
    return matrices


def as_node(matrix: Floats) -> Json | None:
    """A translation, a rotation and a scale; or None if the matrix shears or flattens, which a node cannot."""
    scale = np.linalg.norm(matrix[:3, :3], axis=0) * [np.sign(np.linalg.det(matrix)), 1, 1]
    turn = matrix[:3, :3] / np.where(scale, scale, 1)
    if not scale.all() or not np.allclose(turn.T @ turn, np.eye(3), atol=1e-6):
        return None
    node = {"translation": matrix[:3, 3], "rotation": Rotation.from_matrix(turn).as_quat().clip(-1, 1), "scale": scale}
    stated = (key for key in node if key == "translation" or np.abs(node[key] - AT_REST[key]).max() > 1e-12)
    return {key: node[key].tolist() for key in stated}
