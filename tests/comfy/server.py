"""A real ComfyUI server with the pack installed, and a client for it."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from itertools import count
from pathlib import Path

import pytest
import torch
import websocket
from checks import BLOCKS, ROOT

from st_core.weights import SMALL_ENCODER, fetched

PREFIX = "SceneTransporter"
PACK = "Scène Transporter-main (2)"
FRONTEND = os.environ.get("COMFYUI_FRONTEND") or ROOT / ".testenv/frontend/comfyui_frontend_package/static"


class Failed(Exception):
    """The server refused the graph, or a node raised."""


class Node(list):
    """A link to a node's first output; `.at(n)` gives another."""

    def at(self, output):
        return Node([self[0], output])


class Graph:
    """`graph.KSampler(...)` adds a node and returns its link. Our nodes go without their prefix."""

    def __init__(self, server):
        self.server, self.nodes, self.ids = server, {}, count(1)

    def __getattr__(self, name):
        class_type = PREFIX + name if PREFIX + name in self.server.definitions else name

        def add(**inputs):
            node_id = str(next(self.ids))
            self.nodes[node_id] = {"class_type": class_type, "inputs": self.server.defaults(class_type) | inputs}
            return Node([node_id, 0])

        return add

    def run(self):
        return self.server.run(self.nodes)

    def values(self, *links):
        names = [f"{uuid.uuid4().hex}.pt" for _ in links]
        for link, name in zip(links, names, strict=True):
            self.dump(value=link, name=name)
        self.run()
        return [torch.load(self.server.output / name) for name in names]

    def saved(self, scene, **options):
        """Runs the graph, and returns the folders that Save Scene wrote."""
        save = self.SaveScene(scene=scene, **{"filename_prefix": f"3d/{uuid.uuid4().hex}", "preview": False} | options)
        return [self.server.output / file["subfolder"] for file in self.run()[save[0]]["3d"]]

    def mini(self, image=None):
        """The demo's first half: the loader, and the sampler's inputs with no gate."""
        loader = self.LoadPartPacker(flow="mini", vae="mini", encoder=SMALL_ENCODER.name)
        prepared = self.PrepareImage(image=image or self.ExamplePicture(picture="blocks"))
        encoded = self.EncodeImage(encoder=loader.at(1), image=prepared)
        inputs = {"model": loader, "positive": encoded, "negative": encoded.at(1), "latent": encoded.at(2)}
        return loader, prepared, inputs


class Server:
    def __init__(self, base, flags=("--cpu", "--preview-method", "auto")):
        self.base, self.input, self.output = base, base / "input", base / "output"
        self._install()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.address = f"127.0.0.1:{probe.getsockname()[1]}"
        arguments = ["--listen", "127.0.0.1", "--port", self.address.split(":")[1], "--base-directory", base]
        arguments += ["--database-url", "sqlite:///:memory:", "--extra-model-paths-config", base / "paths.yaml"]
        arguments += ["--front-end-root", FRONTEND, *flags]
        # An empty hub cache, so that weights can only come from the model folders.
        environment = os.environ | {"HF_HUB_CACHE": str(base / "hub"), "PYTHONPATH": ""}
        environment.pop("TRITON_INTERPRET", None)
        if "COMFYUI_ROOT" not in os.environ:
            pytest.fail("These tests need ComfyUI: run tests/run.sh, or set COMFYUI_ROOT.")
        with (base / "log.txt").open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, Path(__file__).with_name("launch.py"), *arguments],
                cwd=os.environ["COMFYUI_ROOT"],
                env=environment,
                stdout=log,
                stderr=log,
            )
        while "To see the GUI" not in self.log:
            assert self.process.poll() is None, self.log
            time.sleep(0.2)
        self.definitions = self.request("object_info")
        version = self.request("system_stats")["system"]["comfyui_version"]
        self.is_new = tuple(map(int, version.split(".")[:2])) >= (0, 33)

    def _install(self):
        """As a user would: a copy under any name, and weights by hand, in a folder of their own choosing."""
        pack = self.base / "custom_nodes" / PACK
        shutil.copytree(ROOT, pack, ignore=shutil.ignore_patterns(".*", "__pycache__", "runs", "out", "tests"))
        for name in ("helper_pack", "card_pack"):
            (self.base / "custom_nodes" / name).symlink_to(Path(__file__).parent / name)
        self.elsewhere = self.base / "other drive" / "encoders"
        self.elsewhere.mkdir(parents=True)
        (self.elsewhere / SMALL_ENCODER.name).symlink_to(fetched(SMALL_ENCODER))
        (self.base / "paths.yaml").write_text(json.dumps({"mine": {"clip_vision": str(self.elsewhere)}}))
        self.input.mkdir(), self.output.mkdir()
        shutil.copy(BLOCKS, self.input / "example.png")

    @property
    def log(self):
        return (self.base / "log.txt").read_text(errors="replace")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def fetch(self, path, body=None, root="api/"):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(
            f"http://{self.address}/{root}{path}", data, {"Content-Type": "application/json"}
        )
        try:
            with urllib.request.urlopen(request) as response:
                return response.read()
        except urllib.error.HTTPError as error:
            raise Failed(error.read().decode()) from None

    def request(self, path, body=None):
        return json.loads(self.fetch(path, body) or "null")

    def defaults(self, class_type):
        inputs = self.definitions[class_type]["input"].get("required", {})
        return {name: spec[1]["default"] for name, spec in inputs.items() if len(spec) > 1 and "default" in spec[1]}

    def run(self, prompt, on_message=lambda message: None):
        """Each node's UI output. Binary messages, which are previews, reach `on_message` as bytes."""
        client = uuid.uuid4().hex
        connection = websocket.create_connection(f"ws://{self.address}/ws?clientId={client}", timeout=300)
        outputs, error = {}, None
        try:
            queued = self.request("prompt", {"prompt": prompt, "client_id": client})
            if queued["node_errors"]:
                raise Failed(json.dumps(queued["node_errors"]))
            while True:
                received = connection.recv()
                on_message(message := received if isinstance(received, bytes) else json.loads(received))
                if isinstance(message, bytes):
                    continue
                kind, data = message["type"], message["data"]
                if kind == "executed":
                    outputs[data["node"]] = data["output"] or {}
                elif kind in ("execution_error", "execution_interrupted"):
                    error = data.get("exception_message", "interrupted")
                elif kind == "executing" and data["node"] is None and data.get("prompt_id") == queued["prompt_id"]:
                    break
        finally:
            connection.close()
        if error:
            raise Failed(error)
        return outputs
