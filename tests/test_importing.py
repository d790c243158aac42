"""Files from other tools: read right or refused by name, and saved again with nothing changed that can be seen."""

import base64
import json
import sys
from io import BytesIO

import numpy as np
import pytest
import trimesh
from checks import assert_solid, assert_valid_glb
from foreign import CORNERS, FACES, TURN, Foreign, glb_tree, gltf_transform, seen_in
from PIL import Image
from shapes import sphere, textured, yard

import st_core as st
from st_core.formats.source import ModelFile
from st_core.geometry.arrays import unit

NORMALS = unit(CORNERS + 0.3)
TANGENTS = np.column_stack([unit(np.cross(NORMALS, [0, 1, 0.2])), -np.ones(8)]).astype("f4")


def quantised(f):
    f.extended(KHR_mesh_quantization={})
    halves = [f.primitive(POSITION=(CORNERS * np.iinfo(kind).max).astype(kind)) for kind in ("i1", "i2")]
    f.node(mesh=f.mesh(halves[0]), scale=[2, 3, 4])
    f.node(mesh=f.mesh(halves[1]), translation=[9, 0, 0])


def instanced(f):
    moves = {"TRANSLATION": [[0, 0, 0], [3, 0, 1]], "ROTATION": [TURN, [0, 0, 0, 1]], "SCALE": [[1, 2, 1], [2, 2, 2]]}
    attributes = {name: f.values(rows) for name, rows in moves.items()}
    f.node(mesh=f.mesh(), rotation=TURN, **f.extended(EXT_mesh_gpu_instancing={"attributes": attributes}))


def sparse(f):
    f.node(mesh=f.mesh())
    rows, values = np.array([2, 7], "u1"), np.array([[-1, 2, -1], [1, 3, 1]], "f4")
    f.tree["accessors"][0]["sparse"] = {
        "count": 2,
        "indices": {"bufferView": f.view(rows.tobytes()), "componentType": 5121},
        "values": {"bufferView": f.view(values.tobytes())},
    }


def strips_fans_and_loose_triangles(f):
    order = np.array([0, 1, 2, 3, 6, 7], "u1")
    loose = f.primitive(None, POSITION=CORNERS[FACES.ravel()])
    for place, primitive in enumerate([f.primitive(order, mode=5), f.primitive(order, mode=6), loose]):
        f.node(mesh=f.mesh(primitive), translation=[3 * place, 0, 0])


def mirrored_sheared_and_shared(f):
    material = f.material(normalTexture=f.texture(scale=0.4))
    shared, alone = (
        f.mesh(f.primitive(material=material, NORMAL=NORMALS, TANGENT=TANGENTS, TEXCOORD_0=f.uv())) for _ in range(2)
    )
    f.node(mesh=shared, scale=[1, -2, 1], rotation=TURN)
    f.node(mesh=shared, matrix=[0, 2, 0, 0, -2, 0, 0, 0, 0, 0, 2, 0, 7, 8, 9, 1])
    f.node(scale=[1, 3, 1], translation=[-6, 0, 0], children=[f.node(False, mesh=shared, rotation=TURN)])
    f.node(mesh=alone, scale=[-1, 2, 1], translation=[0, 0, 9])


def second_scene(f):
    f.node(mesh=f.mesh())
    f.tree["scene"] = f.add("scenes", {"nodes": [f.node(False, mesh=0, translation=[5, 0, 0])]})


def every_map(f):
    moved = f.extended(KHR_texture_transform={"offset": [0.2, 0.1], "rotation": 0.5, "scale": [2, 3]})
    sampler = {"wrapS": 33071, "wrapT": 33648, "magFilter": 9728, "minFilter": 9984}
    material = f.material(
        {
            "baseColorTexture": f.texture("jpeg", sampler, texCoord=1, **moved),
            "baseColorFactor": [0.3, 0.4, 0.5, 0.9],
            "metallicRoughnessTexture": f.texture("webp"),
            "roughnessFactor": 0.3,
        },
        emissiveTexture=f.texture(),
        emissiveFactor=[1, 0.5, 0],
        occlusionTexture=f.texture(strength=0.6, texCoord=1),
        alphaMode="MASK",
        alphaCutoff=0.2,
        doubleSided=True,
    )
    f.node(mesh=f.mesh(f.primitive(material=material, TEXCOORD_0=f.uv(65535).astype("u2"), TEXCOORD_1=f.uv(3))))


def glass_and_other_extensions(f):
    extensions = f.extended(
        KHR_materials_transmission={"transmissionFactor": 0.9, "transmissionTexture": f.texture()},
        KHR_materials_volume={"thicknessFactor": 0.25, "attenuationColor": [1, 0, 0]},
        KHR_materials_ior={"ior": 1.3},
        KHR_materials_sheen={"sheenColorFactor": [0, 1, 0]},
    )
    glass = f.material({"baseColorFactor": [1, 1, 1, 0.2]}, alphaMode="BLEND", **extensions)
    f.node(mesh=f.mesh(f.primitive(material=glass, TEXCOORD_0=f.uv())))
    f.node(mesh=f.mesh(f.primitive(material=f.material(**f.extended(KHR_materials_unlit={})))), translation=[3, 0, 0])


def mixed_primitives(f):
    tiled = f.primitive(FACES[:4], f.material({"baseColorTexture": f.texture()}), TEXCOORD_0=f.uv(5), NORMAL=NORMALS)
    colours = f.rng.integers(0, 256, (8, 4), dtype="u1")
    tinted = f.primitive(FACES[4:8], f.material({"baseColorFactor": [1, 0.5, 0, 1]}), COLOR_0=colours)
    f.node(mesh=f.mesh(tiled, tinted, f.primitive(FACES[8:])))


GEOMETRY = [quantised, instanced, sparse, strips_fans_and_loose_triangles, second_scene]
PAINTED = [mirrored_sheared_and_shared, every_map, glass_and_other_extensions, mixed_primitives]


def made(build, folder):
    file = Foreign()
    build(file)
    return file.saved(folder / f"{build.__name__}.glb")


def assert_same_sight(before, after, materials=True):
    assert len(after) == len(before)
    centres = np.array([values["POSITION"].mean(axis=0) for _, values in after])
    for material, values in before:
        saved_material, saved = after[np.abs(centres - values["POSITION"].mean(axis=0)).sum(axis=1).argmin()]
        first = np.abs(saved["POSITION"] - values["POSITION"][0]).sum(axis=1).argmin()
        flat = unit(np.cross(*(values["POSITION"][1:] - values["POSITION"][0])))
        unstated = {"COLOR_0": 1, "NORMAL": flat}
        for name in values.keys() | (saved.keys() & unstated.keys()):
            wanted = values[name] if name in values else np.broadcast_to(unstated[name], saved[name].shape)
            np.testing.assert_allclose(np.roll(saved[name], -first, axis=0), wanted, atol=1e-5, err_msg=name)
        assert not materials or saved_material == material


@pytest.mark.parametrize("build", GEOMETRY + PAINTED)
def test_loading_and_saving_changes_nothing_that_gltf_transform_sees(tmp_path, build):
    source = made(build, tmp_path)
    once = st.load_scene(source).save(tmp_path / "once.glb")
    twice = st.load_scene(once).save(tmp_path / "twice.glb")
    assert_valid_glb(twice)
    before, *saved = seen_in(source, once, twice)
    for after in saved:
        assert_same_sight(before, after, materials=build in PAINTED)


@pytest.mark.parametrize("how", ["draco", "quantize"])
def test_what_gltf_transform_compresses(tmp_path, monkeypatch, how):
    plain = yard().with_mesh("ball", textured(sphere((0, 0, 0), 1, 1))).save(tmp_path / "plain.glb")
    gltf_transform("squeeze", how, plain, tmp_path / "small.glb")
    scene = st.load_scene(tmp_path / "small.glb")
    assert_same_sight(*seen_in(tmp_path / "small.glb", scene.save(tmp_path / "again.glb")))
    for part in scene.parts:
        assert part.is_closed
        assert part.volume == pytest.approx(st.load_scene(plain).part(part.name).volume, rel=0.01)
    if how == "draco":
        monkeypatch.setitem(sys.modules, "DracoPy", None)
        with pytest.raises(st.SceneError, match="pip install DracoPy"):
            st.load_scene(tmp_path / "small.glb")


def test_morphs_and_skins_are_read_as_they_stand_at_rest(tmp_path):
    f = Foreign()
    rising = f.primitive() | {"targets": [{"POSITION": f.values([[0, 2, 0]] * 8)}]}
    f.node(name="default", mesh=f.mesh(rising, weights=[0.5]))
    f.node(name="own", mesh=0, weights=[1])
    joints = [f.node(translation=[4, 0, 0]), f.node(translation=[0, 0, 8])]
    unbind = f.values([[1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, -1, 0, 1]] * 2)
    bound = {"JOINTS_0": np.array([[0, 1, 0, 0]] * 8, "u1"), "WEIGHTS_0": np.array([[0.75, 0.25, 0, 0]] * 8, "f4")}
    skin = f.add("skins", {"joints": joints, "inverseBindMatrices": unbind})
    f.node(name="skinned", mesh=f.mesh(f.primitive(**bound)), skin=skin, translation=[99, 0, 0])
    moves = [part.bounds[0] - CORNERS.min(axis=0) for part in st.load_scene(f.saved(tmp_path / "a.glb")).parts]
    np.testing.assert_allclose(moves, [[0, 1, 0], [0, 2, 0], [3, -1, 2]], atol=1e-6)


def test_names_and_what_is_left_out(tmp_path):
    f = Foreign()
    f.node(mesh=f.mesh(name="sofa"), extras="any JSON")
    for name in ("sofa", "sofa_2", "\U0001fa77", "two\nlines", "x" * 300):
        f.node(name=name, mesh=0)
    f.node(name="eye", camera=0, children=[f.node(False, mesh=f.mesh())])
    f.node(name="flat", mesh=0, scale=[1, 0, 1])
    f.node(name="shrunk", mesh=0, scale=[0, 0, 0])
    f.node(children=[f.node(False, name="unseen", mesh=0)], **f.extended(KHR_node_visibility={"visible": False}))
    f.node(name="dot", mesh=f.mesh(f.primitive(POSITION=0 * CORNERS)))
    f.node(name="wire", mesh=f.mesh(f.primitive(mode=1)))
    f.node(name="sun", **f.extended(KHR_lights_punctual={"light": 0}))
    scene = st.load_scene(f.saved(tmp_path / "a.glb"))
    names = ["sofa", "sofa_3", "sofa_2", "\U0001fa77", "two lines", "x" * 200, "part_006", "flat"]
    assert [part.name for part in scene.parts] == names
    assert {entry.name: entry.reason[:8] for entry in scene.dropped} == {
        **dict.fromkeys(["shrunk", "unseen", "dot"], "hidden, "),
        "wire": "points o",
        "sun": "a light",
        "eye": "a camera",
    }
    assert_valid_glb(scene.export(tmp_path / "scene") / "scene.glb")


def test_a_flat_vertex_colour_is_the_parts_colour(tmp_path):
    f = Foreign()
    f.node(mesh=f.mesh(f.primitive(COLOR_0=np.tile(np.array([0.8, 0.3, 0.05], "f4"), (8, 1)))))
    (part,) = st.load_scene(f.saved(tmp_path / "a.glb")).parts
    assert (part.paint, part.colour) == (None, (231, 149, 63))


def test_what_is_shared_stays_shared(tmp_path):
    f = Foreign()
    material = f.material({"baseColorTexture": f.texture()})
    meshes = [f.mesh(f.primitive(material=material, TEXCOORD_0=f.uv())) for _ in range(2)]
    for place in range(20):
        f.node(mesh=meshes[place % 2], translation=[3 * place, 0, 0], rotation=TURN)
    scene = st.load_scene(f.saved(tmp_path / "a.glb")).separated().placed(4).rename({0: "first"})
    assert len({part.shape for part in scene.parts}) == 2
    tree = glb_tree(scene.save(tmp_path / "b.glb"))
    assert [len(tree[key]) for key in ("nodes", "accessors", "materials", "images")] == [20, 6, 1, 1]
    for suffix in ("obj", "usda", "xml"):
        assert len(list(scene.save(tmp_path / suffix / f"b.{suffix}").parent.rglob("*.png"))) == 1


def test_a_shared_shape_is_simplified_once(tmp_path):
    ball = yard().part("ball")
    balls = st.Scene(tuple(ball.moved(np.array([i, 0, 0])).changed(name=f"b{i}", colour=(i, 0, 0)) for i in range(4)))
    loaded = st.load_scene(balls.simplified(1000).save(tmp_path / "a.glb"))
    assert len({part.shape for part in loaded.parts}) == 1
    assert [(part.colour[0], len(part.faces)) for part in loaded.parts] == [(i, 250) for i in range(4)]


def too_many_faces(f):
    f.mesh(f.primitive(np.tile(FACES, (1000, 1))))
    for _ in range(6000):
        f.node(mesh=0)


def too_many_instances(f):
    zeros = f.add("accessors", {"componentType": 5126, "count": 10**9, "type": "VEC3"})
    f.node(mesh=f.mesh(), **f.extended(EXT_mesh_gpu_instancing={"attributes": {"TRANSLATION": zeros}}))


def too_large_a_texture(f):
    info, file = f.texture(), BytesIO()
    Image.new("1", (9000, 9000)).save(file, "png")
    f.tree["images"][0]["bufferView"] = f.view(file.getvalue())
    f.node(mesh=f.mesh(f.primitive(material=f.material({"baseColorTexture": info}))))


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (too_many_faces, "72,000,000 faces, and the limit is 64,000,000"),
        (too_many_instances, "limit is 100,000"),
        (too_large_a_texture, "texture of more than"),
        (lambda f: f.node(mesh=f.mesh(), **f.extended(EXT_meshopt_compression={})), "requires EXT_meshopt_compression"),
        (lambda f: f.node(mesh=f.mesh(), **f.extended(KHR_texture_basisu={})), "requires KHR_texture_basisu"),
        (lambda f: f.node(mesh=f.mesh(f.primitive(mode=0))), "no triangle meshes"),
        (lambda f: f.node(mesh=f.mesh(f.primitive(FACES + 1))), "missing vertex"),
        (lambda f: f.node(mesh=f.mesh(f.primitive(POSITION=CORNERS * np.float32("nan")))), "NaN"),
    ],
)
def test_refusals_name_their_cause(tmp_path, build, words):
    file = Foreign()
    build(file)
    with pytest.raises(st.SceneError, match=words):
        st.load_scene(file.saved(tmp_path / "a.glb"))


def test_a_gltf_reads_data_and_its_own_folder_but_nothing_outside(tmp_path):
    source = made(every_map, tmp_path)
    tree, folder = glb_tree(source), tmp_path / "model"
    data = source.read_bytes()[-tree["buffers"][0]["byteLength"] :]
    folder.mkdir()
    for path in (folder / "my data.bin", tmp_path / "outside.bin"):
        path.write_bytes(data)

    def load(uri):
        tree["buffers"][0]["uri"] = uri
        (folder / "a.gltf").write_text(json.dumps(tree))
        return st.load_scene(folder / "a.gltf")

    for uri in ("my%20data.bin", f"data:application/octet-stream;base64,{base64.b64encode(data).decode()}"):
        assert load(uri).fingerprint == st.load_scene(source).fingerprint
    for uri in ("../outside.bin", "..%5Coutside.bin", str(tmp_path / "outside.bin")):
        with pytest.raises(st.SceneError, match="not in its folder"):
            load(uri)


@pytest.mark.parametrize("suffix", ["obj", "ply", "stl"])
def test_simpler_formats_open(tmp_path, suffix):
    scene = yard() if suffix == "obj" else yard().keep("ball")
    loaded = st.load_scene(scene.save(tmp_path / f"a.{suffix}"))
    assert len(loaded.parts) == len(scene.parts)
    for saved, part in zip(scene.parts, loaded.parts, strict=True):
        assert_solid(part.mesh)
        assert part.volume == pytest.approx(saved.volume, rel=1e-5)
        assert suffix == "stl" or part.colour == saved.colour
        assert suffix != "obj" or part.name == saved.name


def test_an_obj_with_groups_concave_polygons_and_indices_from_the_end(tmp_path):
    corners = "".join(f"v {x} {y} 0\r\n" for x, y in [(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (2, 0)])
    text = f"mtllib absent.mtl\ng my ell\n{corners}f 1 2 3 4 5 6 # concave\n"
    text += "g tip\nv 0 0 1\nvn 0 1 0\nf -3//1 -1//1 \\\n-2//1"
    (tmp_path / "a.obj").write_bytes(text.encode("utf-8-sig"))
    parts = st.load_scene(tmp_path / "a.obj").parts
    assert [(part.name, part.mesh.area) for part in parts] == [("my ell", pytest.approx(3)), ("tip", pytest.approx(1))]


@pytest.mark.parametrize(("name", "words"), [("a.fbx", "an FBX file"), ("a.spz", "splats"), ("a.ply", "point cloud")])
def test_other_formats_are_refused_by_name(tmp_path, name, words):
    (tmp_path / name).write_bytes(trimesh.PointCloud(CORNERS).export(file_type="ply"))
    with pytest.raises(st.SceneError, match=words):
        st.load_scene(tmp_path / name)


def test_a_replacement_brings_its_colour_or_takes_the_parts(tmp_path):
    bare, red = ModelFile.at(made(sparse, tmp_path)), yard().keep("ball").parts[0].changed(colour=(255, 0, 0))
    assert yard().with_mesh("lamp", bare).part("lamp").colour == yard().part("lamp").colour
    coloured = ModelFile.at(st.Scene((red,)).save(tmp_path / "red.glb"))
    assert yard().with_mesh("lamp", coloured).part("lamp").colour == (255, 0, 0)
