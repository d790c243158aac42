"""Makes the guard run where there is no card. It imports nothing of ours, so a server can use it too."""

from importlib import import_module


def offer(monkeypatch, cache, formats=("INT8",), package="st_core"):
    """Has the guard try these formats, on any device and however slow they are there."""
    kernels = {name: import_module(f"{package}.kernels.{name}") for name in ("formats", "guard", "measures")}
    offered = [getattr(kernels["formats"], name) for name in formats]
    monkeypatch.setattr(
        import_module(f"{package}.partpacker.precision"),
        "formats_to_try",
        lambda _device, _dtype, eight_bits: [each for each in offered if eight_bits or each.name == "float16"],
    )
    monkeypatch.setattr(kernels["guard"], "LEAST_GAIN", 0)
    monkeypatch.setattr(kernels["measures"], "cache_file", lambda name: cache / name)
