"""Starts the ComfyUI in the working folder. A 0.3.75 is first taught the names that the pack takes from 0.33."""

import logging
import runpy
import sys
from functools import wraps
from pathlib import Path


def _ignoring(keyword, owner):
    original = owner.__init__

    @wraps(original)
    def initialise(self, *arguments, **options):
        options.pop(keyword, None)
        original(self, *arguments, **options)

    owner.__init__ = initialise


def is_old():
    return runpy.run_path("comfyui_version.py")["__version__"].startswith("0.3.")


def teach_old_host():
    import comfy.model_patcher
    from comfy_api.latest import ComfyExtension, io

    comfy.model_patcher.CoreModelPatcher = comfy.model_patcher.ModelPatcher
    _ignoring("has_intermediate_output", io.Schema)
    for kind in (io.Int, io.Float, io.Boolean, io.Combo, io.String):
        _ignoring("advanced", kind.Input)

    def call_on_load_first(extension):
        if "on_load" in vars(extension):
            list_nodes = extension.get_node_list

            async def get_node_list(self):
                await self.on_load()
                return await list_nodes(self)

            extension.get_node_list = get_node_list

    ComfyExtension.__init_subclass__ = classmethod(call_on_load_first)


if __name__ == "__main__":
    sys.path[0] = str(Path.cwd())
    if is_old():
        import comfy.options

        comfy.options.enable_args_parsing()
        teach_old_host()
        logging.root.handlers.clear()  # importing ComfyUI this early has added one, which would double its log
    runpy.run_path(str(Path("main.py").resolve()), run_name="__main__")
