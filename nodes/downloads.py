"""A saved scene's folder for the browser: as one ZIP, and as a picture where there is no 3D viewer."""

import asyncio
import tempfile
import zipfile
from io import BytesIO
from pathlib import Path
from typing import IO
from urllib.parse import quote

import folder_paths
from aiohttp import web
from PIL import Image
from server import PromptServer

from .. import st_core as st
from .outputs import inside


def _scene_folder(request: web.Request) -> Path:
    """Only what Save Scene wrote, so that no other folder can be fetched whole."""
    from ..st_core.formats.manifest import MANIFEST, WHOLE_GLB

    try:
        folder = inside(folder_paths.get_output_directory(), request.query.get("folder", ""))
    except st.SceneError as error:
        raise web.HTTPForbidden(text=str(error)) from error
    if not all((folder / name).is_file() for name in (MANIFEST, WHOLE_GLB)):
        raise web.HTTPNotFound(text="That scene is no longer in the output folder. Run the graph again to save it.")
    return folder


def _zipped(folder: Path) -> IO[bytes]:
    """Made on request, so that a save costs neither the time nor the disk."""
    archive = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as writer:
        for file in sorted(folder.rglob("*")):
            if file.is_file() and file.resolve().is_relative_to(folder.resolve()):
                writer.write(file, file.relative_to(folder.parent))
    archive.seek(0)
    return archive


def _drawn(folder: Path) -> bytes:
    from ..st_core.formats.manifest import WHOLE_GLB

    png = BytesIO()
    Image.fromarray(st.render(st.load_scene(folder / WHOLE_GLB)).pixels).save(png, "PNG")
    return png.getvalue()


async def _send_zip(request: web.Request) -> web.Response:
    folder = _scene_folder(request)
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(folder.name)}.zip"}
    archive = None if request.method == "HEAD" else await asyncio.to_thread(_zipped, folder)
    return web.Response(body=archive, content_type="application/zip", headers=headers)


async def _send_picture(request: web.Request) -> web.Response:
    return web.Response(body=await asyncio.to_thread(_drawn, _scene_folder(request)), content_type="image/png")


def serve_saved_scenes() -> None:
    PromptServer.instance.routes.get("/scenetransporter/zip")(_send_zip)
    PromptServer.instance.routes.get("/scenetransporter/picture")(_send_picture)
