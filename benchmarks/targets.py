"""The run's tables: the stages, and each figure beside its target."""

from dataclasses import dataclass

from .graphs import GraphTiming
from .measure import print_table
from .ours import Ours
from .stages import STAGES, Timing

SPARE_GIB = 3
FAILED = "FAILED"


@dataclass
class Figures:
    """A string says why there is no figure."""

    upstream: Timing
    ours: Ours
    share_without_triton: float | str
    graph: GraphTiming | str
    tight_command: float | str
    tight_graph: GraphTiming | str


def print_stages(figures: Figures) -> None:
    theirs, presets = figures.upstream, (figures.ours.exact, figures.ours.fast)

    def row(name: str, their_seconds: float | None, *our_seconds: float) -> list[object]:
        cells = ((own, f"{their_seconds / own:.2f}x" if their_seconds else "-") for own in our_seconds)
        return [name, their_seconds or "-", *(cell for pair in cells for cell in pair)]

    rows = [row(stage, theirs.stages.get(stage), *(ours.stages[stage] for ours in presets)) for stage in STAGES]
    rows.append(row("picture to GLB", theirs.total, *(ours.total for ours in presets)))
    rows.append(row("latent to parts, without the decoder", theirs.host_decoding, *(o.host_decoding for o in presets)))
    if theirs.peak is not None:
        rows.append(["peak allocated, GB", theirs.peak, presets[0].peak, "", presets[1].peak, ""])
    print_table(["Seconds", "Upstream, ungated", "Exact, gated", "Speed-up", "Fast, gated", "Speed-up"], rows)
    if isinstance(graph := figures.graph, GraphTiming):
        print_table(["In ComfyUI", "Seconds"], [*graph.nodes.items(), ("from Run to the saved scene", graph.total)])


def print_targets(figures: Figures, is_judged: bool) -> None:
    theirs, ours, graph = figures.upstream, figures.ours, figures.graph
    sampling, their_sampling = ours.exact.stages["sample"], theirs.stages["sample"]
    in_graph: list[float | str] = [graph] * 3 if isinstance(graph, str) else []
    if isinstance(graph, GraphTiming):
        sampler = graph.nodes["Scene Sampler"]
        in_graph = [theirs.total / graph.total, their_sampling / sampler, (graph.further or 0) / sampler - 1]
    tight_graph = figures.tight_graph if isinstance(figures.tight_graph, str) else figures.tight_graph.total
    rows = [
        _speed_up("Picture to GLB, exact, gated", theirs.total / ours.exact.total, 3),
        _speed_up("The command, which also writes a preview, part files and a manifest", theirs.total / ours.command),
        _speed_up("In ComfyUI, from Run to the saved scene", in_graph[0], 2.8),
        _speed_up("Sampling", their_sampling / sampling, 1.55),
        _speed_up("Sampling in ComfyUI", in_graph[1], 1.5),
        _at_most("The gate's share of sampling", ours.gate_share, "{:.1%}"),
        _at_most("The gate's share without Triton", figures.share_without_triton, "{:.1%}", 0.03),
        _speed_up("Picture to GLB, fast, gated", theirs.total / ours.fast.total, 10),
        _at_most("Each further picture, over its sampling", ours.further_picture / sampling - 1, "{:+.0%}", 0.1),
        _at_most("Each further candidate, over its sampling", ours.further_candidate / sampling - 1, "{:+.0%}", 0.1),
        _at_most("Each further latent in ComfyUI, over its sampling", in_graph[2], "{:+.0%}", 0.1),
        _at_most("Encoding", ours.exact.stages["encode"], "{:.2f} s", 0.1),
        _at_most("Camera, score and texture", ours.colouring, "{:.2f} s", 1),
        _runs(f"The command with {SPARE_GIB} GiB free", figures.tight_command),
        _runs(f"The graph with {SPARE_GIB} GiB free", tight_graph),
    ]
    header, columns = ["Against upstream, colouring off", "Measured", "Target", "Met"], 4 if is_judged else 3
    print_table(header[:columns], [row[:columns] for row in rows])


def _row(name: str, figure: float | str, form: str, target: float | None, sign: int) -> list[str]:
    wanted = "-" if target is None else form.format(target)
    if isinstance(figure, str):
        return [name, figure, wanted, "-"]
    is_met = "-" if target is None else "yes" if sign * (figure - target) >= 0 else "no"
    return [name, form.format(figure), wanted, is_met]


def _speed_up(name: str, figure: float | str, target: float | None = None) -> list[str]:
    return _row(name, figure, "{:.2f}x", target, 1)


def _at_most(name: str, figure: float | str, form: str, target: float | None = None) -> list[str]:
    return _row(name, figure, form, target, -1)


def _runs(name: str, seconds: float | str) -> list[str]:
    if isinstance(seconds, str):
        return [name, seconds, "runs", "no" if seconds.startswith(FAILED) else "-"]
    return [name, f"{seconds:.2f} s", "runs", "yes"]
