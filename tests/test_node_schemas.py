"""What the nodes' sources must say, where the tests' old ComfyUI would not notice."""

import ast

from checks import ROOT

SENT_AGAIN = ("has_intermediate_output=True", "is_output_node=True", "edit_schema(", "_list_schema(")


def test_every_node_that_fills_a_panel_has_it_sent_again_when_cached():
    modules = (ast.parse(path.read_bytes()) for path in (ROOT / "nodes").glob("*.py"))
    classes = {node.name: ast.unparse(node) for m in modules for node in m.body if isinstance(node, ast.ClassDef)}
    filling = {name: source for name, source in classes.items() if "ui=" in source}
    assert len(filling) > 10
    assert [name for name, source in filling.items() if not any(mark in source for mark in SENT_AGAIN)] == []
