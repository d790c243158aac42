"""Serving the widgets, help pages and templates when the pack's folder has a space or an accent in its name.

ComfyUI serves them under that name, with a static route that then never matches.
"""

import re
from pathlib import Path
from urllib.parse import quote

from aiohttp import web
from server import PromptServer

PACK = Path(__file__).parent.parent
SERVED = {"extensions": "web", "workflow_templates": "example_workflows"}


def serve_under_any_name() -> None:
    if quote(PACK.name) == PACK.name:
        return
    for prefix, folder in SERVED.items():
        files = {path.relative_to(PACK / folder).as_posix(): path for path in (PACK / folder).rglob("*.*")}

        async def send(request: web.Request, files: dict[str, Path] = files) -> web.FileResponse:
            if request.match_info["file"] not in files:
                raise web.HTTPNotFound
            return web.FileResponse(files[request.match_info["file"]])

        name = re.sub(r"[^A-Za-z0-9]", ".", PACK.name)  # as a pattern that the router can hold
        PromptServer.instance.routes.get(f"/{prefix}/{{pack:{name}}}/{{file:.+}}")(send)
