import csv

import pytest
import torch
from checks import VECTORS, relative_error
from safetensors.torch import save_file
from torch.nn import functional as F
from transformers import Dinov2Config, Dinov2Model

import st_core as st
from st_core.devices import fitted
from st_core.partpacker import layers
from st_core.partpacker.checkpoint import read_encoder, read_vae
from st_core.partpacker.dinov2 import Encoder, EncoderConfig
from st_core.partpacker.dit import DiT, DiTConfig
from st_core.partpacker.guidance import Guidance
from st_core.partpacker.shape_encoder import ShapeEncoder, ShapeEncoderConfig
from st_core.partpacker.vae import Decoder, DecoderConfig
from st_core.weights import SMALL_ENCODER, fetched

TOLERANCE = 1e-5


@pytest.mark.parametrize(
    ("name", "context_of"),
    [
        ("velocity", lambda context: context),
        ("velocity_zero_context", torch.zeros_like),
        ("velocity_zero_context", lambda context: torch.zeros_like(context[:, :1])),
    ],
)
def test_velocity(expected, device, name, context_of):
    dit = st.load_dit(VECTORS / "flow.pt", torch.float32, device)
    x, timestep, context = (expected[key].to(device) for key in ("x", "timestep", "context"))
    assert relative_error(dit(x, timestep, context_of(context)), expected[name]) <= TOLERANCE


def test_a_batch_with_its_own_timesteps_equals_its_items(expected, tiny_dit):
    x, context = torch.cat([expected["noise"], expected["x"]]), expected["context"].repeat(2, 1, 1)
    velocity = tiny_dit(x, torch.cat([torch.tensor([10.0]), expected["timestep"]]), context)
    assert relative_error(velocity[1:], expected["velocity"]) <= TOLERANCE


def test_field(expected, device):
    field = st.load_vae(VECTORS / "vae.pt", torch.float32, device).field(expected["volume_latent"][0].to(device))
    assert relative_error(field(expected["points"][0]), expected["field"][0]) <= TOLERANCE


def test_field_in_bfloat16_is_within_its_rounding(expected):
    field = st.load_vae(VECTORS / "vae.pt", torch.bfloat16).field(expected["volume_latent"][0].bfloat16())
    assert relative_error(field(expected["points"][0]), expected["field"][0]) <= 0.02


def test_the_negative_branch_skips_cross_attention_and_shares_the_first_self_attention(expected, tiny_dit):
    def calls(cfg):
        lengths = []

        def attention(q, k, v, heads):
            lengths.append(k.shape[1])
            return q

        Guidance(tiny_dit, expected["context"], cfg, attention=attention)(expected["x"], 0.5)
        return lengths.count(48), lengths.count(37), len(lengths)

    assert calls(cfg=1) == (4, 4, 8)
    assert calls(cfg=7) == (7, 4, 11)


def test_a_run_reads_the_picture_and_the_modulating_weights_once(expected):
    dit, calls = st.load_dit(VECTORS / "flow.pt"), []
    for layer in (dit.layers[1].attn2.k_proj, dit.layers[1].adaln_linear):
        layer.register_forward_hook(lambda _layer, inputs, _output: calls.append(list(inputs[0].shape)))
    st.sample(dit, expected["context"], expected["noise"], steps=70)
    assert calls == [[64, 64], [1, 37, 64], [6, 64]]


def test_names_and_shapes_are_the_released_ones():
    with (VECTORS / "released_tensors.tsv").open() as file:
        released = {(row["file"], row["name"]): row["shape"] for row in csv.DictReader(file, delimiter="\t")}
    with torch.device("meta"):
        networks = [("flow.pt", "dit.", DiT(DiTConfig())), ("vae.pt", "", Decoder(DecoderConfig()))]
        networks.append(("vae.pt", "", ShapeEncoder(ShapeEncoderConfig())))
    ours = {
        (file, prefix + name): "x".join(map(str, tensor.shape))
        for file, prefix, network in networks
        for name, tensor in network.state_dict().items()
    }
    assert ours == {key: shape for key, shape in released.items() if not key[1].startswith("proj_down_std")}


def test_the_giant_has_the_published_number_of_parameters():
    with torch.device("meta"):
        ours = Encoder(EncoderConfig())
        giant = Dinov2Model(
            Dinov2Config(
                hidden_size=1536, num_hidden_layers=40, num_attention_heads=24, use_swiglu_ffn=True, image_size=518
            )
        )
    mask_token_and_final_norm = 3 * 1536
    assert sum(p.numel() for p in ours.parameters()) == giant.num_parameters() - mask_token_and_final_norm


def context_from_transformers(model, pixels):
    model.layernorm = torch.nn.Identity()
    normalised = (pixels - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    with torch.no_grad():
        hidden = model.eval()(normalised.permute(0, 3, 1, 2)).last_hidden_state
    return F.layer_norm(hidden, hidden.shape[-1:])


@pytest.mark.parametrize("size", [518, 168])
def test_dinov2_small_matches_transformers(size):
    pixels = torch.rand(1, size, size, 3, generator=torch.Generator().manual_seed(0))
    wanted = context_from_transformers(Dinov2Model.from_pretrained(SMALL_ENCODER.repository), pixels)
    assert relative_error(st.load_encoder(fetched(SMALL_ENCODER))(pixels, size), wanted) <= TOLERANCE


def test_a_swiglu_encoder_matches_transformers(tmp_path, device):
    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=192, num_hidden_layers=2, num_attention_heads=3, use_swiglu_ffn=True, image_size=70
    )
    model = Dinov2Model(config)
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path)
    pixels = torch.rand(2, 70, 70, 3)
    encoder = fitted(read_encoder(tmp_path / "model.safetensors"), torch.float32, device)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert relative_error(encoder(pixels.to(device), 70), context_from_transformers(model, pixels)) <= TOLERANCE


@pytest.mark.parametrize("form", ["bare", "wrapped", "safetensors"])
def test_each_form_of_checkpoint_loads_alike(expected, tmp_path, form):
    stored = torch.load(VECTORS / "flow.pt", weights_only=True)
    tensors = {**stored.get("model", stored), "something.else": torch.ones(1)}
    path = tmp_path / ("flow.safetensors" if form == "safetensors" else "flow.pt")
    if form == "safetensors":
        save_file(tensors, path)
    else:
        torch.save({"model": tensors} if form == "wrapped" else tensors, path)
    velocity = st.load_dit(path)(expected["x"], expected["timestep"], expected["context"])
    assert relative_error(velocity, expected["velocity"]) <= TOLERANCE


def test_loading_draws_no_random_weights():
    before = torch.get_rng_state()
    st.load_dit(VECTORS / "flow.pt"), st.load_vae(VECTORS / "vae.pt")
    assert torch.equal(torch.get_rng_state(), before)


def test_pickled_code_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"model": Payload()}, tmp_path / "flow.pt")
    with pytest.raises(st.SceneError, match="pickled code"):
        st.load_dit(tmp_path / "flow.pt")
    assert not (tmp_path / "ran").exists()


def test_the_folded_queries_are_the_layers_own_also_where_layers_clamp(expected):
    class Clamping(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x.clamp(-448, 448))  # the range of 8-bit floats

    decoder = read_vae(VECTORS / "vae.pt").build(torch.float32, layers=layers.Layers(linear=Clamping))
    calls = []
    decoder.attn_query.attn.q_proj.register_forward_hook(lambda *_: calls.append(decoder.training))
    for training in (False, True):
        field = decoder.train(training).field(expected["volume_latent"][0])
        assert relative_error(field(expected["points"][0]), expected["field"][0]) <= TOLERANCE
    assert calls == [True]


def test_a_device_without_fused_attention_never_holds_a_whole_chunks_scores(monkeypatch):
    scores = []

    def counting(q, k, v, heads):
        scores.append(len(q) * heads * q.shape[1] * k.shape[1])
        return q

    q, k = (torch.empty(1, length, 1024, device="meta") for length in (32768, 4096))
    assert layers.within_memory(counting, q, k, k, 16).shape == q.shape
    assert 4 * max(scores) < 0.6e9 < 8.5e9 < 4 * sum(scores)

    q, k, v = torch.randn(2, 50, 32), torch.randn(2, 20, 32), torch.randn(2, 20, 32)
    whole = layers.torch_attention(q, k, v, 4)
    monkeypatch.setattr(layers, "FUSED_DEVICES", ())
    monkeypatch.setattr(layers, "MOST_SCORES", 1200)
    assert relative_error(layers.torch_attention(q, k, v, 4), whole) <= TOLERANCE
