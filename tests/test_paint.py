"""Paint through edits and into every format. Surfaces are coloured by where they are, so the truth is always known."""

import mujoco
import numpy as np
import pytest
import trimesh
from checks import assert_valid_glb
from PIL import Image
from pxr import Usd, UsdGeom, UsdShade
from shapes import block, sphere, yard
from trimesh.visual import uv_to_color

import st_core as st
from st_core.geometry.arrays import blend, face_normals, unit
from st_core.geometry.colours import to_bytes, to_linear, to_rgba, to_srgb
from st_core.geometry.materials import BASE, CLAMP, MIRROR, NORMAL
from st_core.geometry.nearest import Nearest
from st_core.settings import Rendering


def truth(points, waves=3):
    """sRGB in [0, 1]."""
    return 0.5 + 0.45 * np.sin(waves * points @ np.array([[1, 0.3, -0.5], [0.4, -1, 0.6], [-0.2, 0.7, 1]]))


def with_atlas(part, pattern=truth, charts=40, side=48):
    """Scattered charts, each projected flat into a cell of its own: seams everywhere, as in a baked texture."""
    rng, triangles = np.random.default_rng(0), part.vertices[part.faces]
    normals, centres = unit(face_normals(part.vertices, part.faces).T), triangles.mean(axis=1)
    seeds = centres[rng.choice(len(centres), charts)]
    groups = np.linalg.norm(centres[:, None] - seeds, axis=2).argmin(axis=1) * 6
    groups = np.unique(groups + np.hstack([normals, -normals]).argmax(axis=1), return_inverse=True)[1]
    across = int(np.ceil(np.sqrt(groups.max() + 1)))
    pixels, uv = np.zeros((across * side, across * side, 3)), np.empty((len(groups), 3, 2))
    ticks = (np.stack(np.meshgrid(np.arange(side), np.arange(side)), axis=-1).reshape(-1, 2) - 1.5) / (side - 4)
    for group in range(groups.max() + 1):
        own, corner = triangles[groups == group], side * np.array(divmod(group, across))
        depth = np.abs(normals[groups == group][0]).argmax()
        flat = np.delete(own, depth, axis=2)
        low, size = flat.min(axis=(0, 1)), np.ptp(flat, axis=(0, 1))
        uv[groups == group] = (corner + 2 + (side - 4) * (flat - low) / size) / (across * side)
        squashed = np.insert(flat, 2, 0, axis=2).reshape(-1, 3)
        finder = Nearest(st.Part("flat", squashed, np.arange(len(squashed)).reshape(-1, 3)).shape)
        faces, weights = finder(np.insert(low + ticks * size, 2, 0, axis=1))
        cell = pattern(blend(own[faces], weights)).reshape(side, side, 3)
        pixels[corner[1] : corner[1] + side, corner[0] : corner[0] + side] = cell
    material = st.Material(textures={BASE: st.Texture(st.Bitmap.of(to_bytes(pixels)))})
    return part.painted(st.Paint.of(material, len(uv), uvs=(uv,)))


def with_vertex_colours(part):
    colours = to_rgba(to_linear(truth(part.vertices)))[part.faces]
    return part.painted(st.Paint.of(st.Material(), len(colours), colours=colours))


def halved(part, height):
    """Red below a height and blue metal above."""
    materials = st.Material("red", (1, 0, 0, 1)), st.Material("blue", (0, 0, 1, 1), metallic=1)
    return part.painted(st.Paint(materials, part.vertices[part.faces, 1].mean(axis=1) > height))


def part_of(name, mesh):
    return st.Part(name, mesh.vertices, mesh.faces)


def shown(part, count=1500):
    """Points all over the part, and their sRGB colours."""
    rng, areas = np.random.default_rng(0), np.linalg.norm(face_normals(part.vertices, part.faces), axis=0)
    faces, weights = rng.choice(len(areas), count, p=areas / areas.sum()), rng.dirichlet([1, 1, 1], count)
    return blend(part.vertices[part.faces[faces]], weights), to_srgb(part.look.base_colours(faces, weights))[:, :3]


@pytest.fixture(scope="module")
def painted_balls():
    balls = [part_of("ball", sphere((0, 0, 0), 0.5, 3)), part_of("ball", sphere((0, 0, 0), 0.4, 3))]
    return [with_atlas(balls[0], charts=12, side=24), with_vertex_colours(balls[1])]


@pytest.mark.parametrize("seed", range(12))
def test_paint_survives_random_edits(tmp_path_factory, painted_balls, seed):
    rng = np.random.default_rng(seed)
    turns = trimesh.transformations.random_rotation_matrix(rng.random(3)), np.diag([-1.0, 1, 1, 1]), np.eye(4)
    originals = [
        painted_balls[index % 2]
        .transformed(turns[index % 3])
        .moved(rng.uniform(-0.5, 0.5, 3))
        .changed(name=f"b{index}")
        for index in range(4)
    ]
    scene = st.Scene(tuple(originals))
    for edit in rng.permutation(["separate", "merge", "simplify", "save"]):
        if edit == "separate":
            scene = scene.separated()
        elif edit == "merge" and len(scene.parts) > 1:
            scene = scene.merge(*rng.choice(len(scene.parts), 2, replace=False).tolist())
        elif edit == "simplify":
            scene = scene.simplified(scene.face_count // 2, min_faces=50)
        elif edit == "save":
            scene = st.load_scene(scene.save(tmp_path_factory.mktemp("paint") / "scene.glb"))
    every_error = []
    for part in scene.parts:
        assert part.is_closed
        points, colours = shown(part)
        # Only what lies on one old surface, and is not where another cut it, has a colour to keep.
        own = [(points - ball.pose[:3, 3]) @ ball.pose[:3, :3] for ball in originals]
        gaps = np.array([np.linalg.norm(at, axis=1) - (0.5, 0.4)[index % 2] for index, at in enumerate(own)])
        outside = (np.sort(gaps, axis=0)[1] > 0.05) & (gaps.min(axis=0) > -0.03)
        errors = np.abs(colours - truth(np.array(own))[gaps.argmin(axis=0), np.arange(len(points))]).max(axis=1)[
            outside
        ]
        every_error.append(errors)
    assert np.quantile(np.concatenate(every_error), 0.99) < 0.08


def test_a_texture_with_many_seams_stays_sharp_on_few_faces(tmp_path):
    def fine(points):
        return truth(unit(points), 14)

    scene = st.Scene((with_atlas(part_of("ball", sphere((0, 0, 0), 1, 5)), fine, charts=120),))
    path = scene.simplified(600).save(tmp_path / "scene.glb")
    assert_valid_glb(path)
    (part,) = st.load_scene(path).parts
    points, colours = shown(part, 5000)
    assert part.is_closed
    assert len(part.faces) <= 600
    assert np.quantile(np.abs(colours - fine(points)).max(axis=1), 0.995) < 0.08


def test_a_texture_that_still_fits_is_left_as_it_is(tmp_path):
    slab = part_of("slab", block((0, 0, 0), (2, 0.2, 2)).subdivide().subdivide().subdivide())
    bitmap = st.Bitmap.of(np.random.default_rng(0).integers(0, 256, (16, 16, 3), dtype=np.uint8))
    material = st.Material(textures={BASE: st.Texture(bitmap)})
    slab = slab.painted(st.Paint.of(material, len(slab.faces), uvs=(9 * slab.vertices[slab.faces][..., ::2],)))
    (simple,) = st.Scene((slab,)).simplified(100, 12).parts
    assert simple.paint.materials == (material,)
    np.testing.assert_allclose(simple.paint.uvs[0], 9 * simple.vertices[simple.faces][..., ::2], atol=0.01)


def test_the_border_between_two_materials_stays_where_it_was():
    wall = halved(part_of("wall", block((0, 0, 0), (2, 2, 0.2)).subdivide().subdivide().subdivide().subdivide()), 0.25)
    points, colours = shown(st.Scene((wall,)).simplified(24, 12).parts[0])
    clear = np.abs(points[:, 1] - 0.25) > 0.03
    np.testing.assert_allclose(colours[clear], np.where(points[clear, 1:2] > 0.25, [0, 0, 1], [1, 0, 0]), atol=0.02)


def test_a_normal_map_leans_the_same_way_in_its_patches():
    def lean(part):
        """For each face, the direction that its normal map's x and y stand for."""
        triangles, uv = part.vertices[part.faces], part.paint.uvs[0].astype(float)
        axes = unit(np.linalg.solve(uv[:, 1:] - uv[:, :1], triangles[:, 1:] - triangles[:, :1]))
        texels = np.empty((len(uv), 4))
        for material, faces in part.paint.by_material():
            texels[faces] = part.paint.sample(material.textures[NORMAL], faces, np.full((len(faces), 3), 1 / 3))
        leaning = np.einsum("fi,fix->fx", (2 * texels[:, :2] - 1) * [1, -1], axes)
        return leaning[np.abs(unit(face_normals(part.vertices, part.faces).T)[:, 2]) > 0.999]

    wall = part_of("wall", block((0, 0, 0), (2, 2, 0.5)).subdivide().subdivide().subdivide())
    triangles = wall.vertices[wall.faces]
    uv = (
        triangles[..., :2]
        + 0.01 * triangles[..., 2:] ** 2
        + 3 * (triangles[..., :1].mean(axis=1, keepdims=True) > 0.25)
    )
    uv[np.ptp(triangles[..., 2], axis=1) > 0] = [[0, 0], [1, 0], [0, 1]]
    material = st.Material(textures={NORMAL: st.Texture(st.Bitmap.of(np.full((4, 4, 3), (191, 166, 230), np.uint8)))})
    wall = wall.painted(st.Paint.of(material, len(uv), uvs=(uv,)))
    (simple,) = st.Scene((wall,)).simplified(24, 12).parts
    assert any(each is not material for each in simple.paint.materials)
    assert np.abs(lean(simple) - lean(wall)[0]).max() < 0.03


def test_merging_keeps_real_colours_and_unites_the_colours_of_decoded_parts():
    assert not yard().merge("crate", "ball").part("crate").is_painted
    foreign = st.Scene(tuple(part.changed(source_volume=None) for part in yard().parts))
    points, colours = shown(foreign.merge("crate", "ball").part("crate"))
    wanted = np.where(points[:, 1:2] > -0.1 + 1e-6, foreign.part("ball").colour, foreign.part("crate").colour)
    assert (to_bytes(colours) == wanted).all(axis=1).mean() > 0.995


def test_a_cut_is_coloured_like_the_surface_next_to_it():
    ground, ball = (
        part_of("ground", block((0, -1, 0), (4, 1.6, 4))),
        halved(part_of("ball", sphere((0, 0, 0), 0.5)), 0.3),
    )
    points, colours = shown(st.Scene((ground, ball)).separated().part("ball"))
    assert points[:, 1].min() == pytest.approx(-0.2)
    assert (to_bytes(colours[points[:, 1] < 0.2]) == (255, 0, 0)).all()


def awkward_textures():
    """A slab with two textures: one tinted, turned, clamped and mirrored, and one that tiles."""
    slab = part_of("slab", block((0, 0, 0), (2, 1, 1)).subdivide().subdivide())
    ticks = np.stack(np.meshgrid(*[np.linspace(0, 2 * np.pi, 64, endpoint=False)] * 2), axis=-1)
    bitmap = st.Bitmap.of(to_bytes(0.5 + 0.4 * np.sin(ticks @ [[1, 0, 1], [0, 1, -1]])))
    turned = st.Texture(bitmap, 1, (0.1, 0.2), 0.4, (1.2, 0.9), (CLAMP, MIRROR))
    materials = (
        st.Material(colour=(1, 0.5, 0.8, 1), textures={BASE: turned}),
        st.Material(textures={BASE: st.Texture(bitmap)}),
    )
    triangles = slab.vertices[slab.faces]
    uvs = triangles[..., :2] * 1.3, triangles[..., ::2]
    return slab.painted(st.Paint(materials, triangles[..., 0].mean(axis=1) > 0, uvs))


def at_centres(part):
    count = len(part.faces)
    colours = to_srgb(part.look.base_colours(np.arange(count), np.full((count, 3), 1 / 3)))[:, :3]
    return part.vertices[part.faces].mean(axis=1), colours


def assert_shows(part, centres, colours, tolerance=0.06):
    """Faces that another program read, by their centres, have the part's colours."""
    own_centres, own_colours = at_centres(part)
    assert len(centres) == len(own_centres)
    same = np.linalg.norm(centres[:, None] - own_centres, axis=2).argmin(axis=1)
    assert np.abs(colours - own_colours[same]).max() < tolerance


def seen_by_trimesh(*meshes):
    def colours(mesh):
        if mesh.visual.kind == "vertex":
            return mesh.visual.vertex_colors[mesh.faces].mean(axis=1)
        image = getattr(mesh.visual.material, "image", None) or mesh.visual.material.baseColorTexture
        return uv_to_color(mesh.visual.uv[mesh.faces].mean(axis=1) % 1, image)

    return np.vstack([mesh.triangles_center for mesh in meshes]), np.vstack(list(map(colours, meshes)))[:, :3] / 255


def test_textures_in_obj_and_in_a_trimesh(tmp_path):
    part = awkward_textures()
    path = st.Scene((part,)).save(tmp_path / "slab.obj")
    assert_shows(part, *seen_by_trimesh(*trimesh.load_scene(path, process=False).geometry.values()))
    assert_shows(part, *seen_by_trimesh(part.mesh))
    (loaded,) = st.load_scene(path).parts
    assert loaded.is_closed
    assert_shows(part, *at_centres(loaded))


@pytest.mark.parametrize("suffix", ["obj", "ply"])
def test_vertex_colours_are_srgb_in_obj_and_ply(tmp_path, painted_balls, suffix):
    path = st.Scene(painted_balls[1:]).save(tmp_path / f"ball.{suffix}")
    mesh = trimesh.load_mesh(path, skip_materials=True)
    np.testing.assert_allclose(mesh.visual.vertex_colors[:, :3] / 255, truth(mesh.vertices), atol=0.005)
    assert_shows(painted_balls[1], *at_centres(st.load_scene(path).parts[0]), tolerance=0.01)


@pytest.mark.parametrize("kind", ["textures", "vertex colours", "flat materials"])
def test_paint_in_mujoco(tmp_path, painted_balls, kind):
    flat = halved(painted_balls[1], 0.1)
    part = {"textures": awkward_textures(), "vertex colours": painted_balls[1], "flat materials": flat}[kind]
    model = mujoco.MjModel.from_xml_path(str(st.Scene((part,)).save(tmp_path / "scene.xml")))
    texture = model.mat_texid[model.geom_matid.max(), mujoco.mjtTextureRole.mjTEXROLE_RGB]
    pixels = model.tex_data.reshape(model.tex_height[texture], model.tex_width[texture], -1)
    places = model.mesh_texcoord[model.mesh_facetexcoord[: len(part.faces)]].mean(axis=1)
    colours = st.Texture(st.Bitmap.of(pixels)).sample(places)[:, :3]
    assert np.abs(colours - at_centres(part)[1]).max() < 0.03


def test_paint_in_usd(tmp_path, painted_balls):
    slab = awkward_textures()
    stage = Usd.Stage.Open(str(st.Scene((slab, painted_balls[1])).save(tmp_path / "scene.usda")))
    prim, colours = stage.GetPrimAtPath("/Scene/slab/mesh"), np.zeros((len(slab.faces), 3))
    for subset in UsdShade.MaterialBindingAPI(prim).GetMaterialBindSubsets():
        surface = UsdShade.MaterialBindingAPI(subset).ComputeBoundMaterial()[0].ComputeSurfaceSource()[0]
        shader = surface.GetInput("diffuseColor").GetConnectedSources()[0][0].source
        primvar = shader.GetInput("st").GetConnectedSources()[0][0].source.GetInput("varname").Get()
        faces = np.array(subset.GetIndicesAttr().Get())
        uv = np.reshape(UsdGeom.PrimvarsAPI(prim).GetPrimvar(primvar).Get(), (-1, 3, 2))[faces].mean(axis=1)
        wraps = {"repeat": lambda x: x % 1, "clamp": lambda x: x.clip(0, 1), "mirror": lambda x: 1 - abs(x % 2 - 1)}
        uv = np.column_stack(
            [wraps[shader.GetInput(key).Get()](x) for key, x in zip(("wrapS", "wrapT"), uv.T, strict=True)]
        )
        texels = uv_to_color(uv, Image.open(shader.GetInput("file").Get().resolvedPath)) / 255
        colours[faces] = to_srgb(to_linear(texels) * shader.GetInput("scale").Get())[:, :3]
    assert_shows(slab, at_centres(slab)[0], colours)
    shown_colours = UsdGeom.Mesh(stage.GetPrimAtPath("/Scene/ball/mesh")).GetDisplayColorPrimvar().Get()
    np.testing.assert_allclose(shown_colours, painted_balls[1].paint.colours[..., :3].reshape(-1, 3), atol=1e-6)


def test_a_render_shows_paint_glass_and_both_sides(painted_balls):
    front = Rendering(100, azimuth=0, elevation=0)
    for ball in painted_balls:
        radius = ball.size[0] / 2
        seen = st.render(st.Scene((ball,)), front).pixels[50, 27] / 255
        wanted = truth(radius * np.array([-0.49, 0, 0.87]))
        assert seen / seen.max() == pytest.approx(wanted / wanted.max(), abs=0.05)
    facing_away = st.Part("pane", np.array([(-1, -1, 1), (0, 1, 1), (1, -1, 1)]), np.array([(0, 1, 2)]))
    wall = part_of("wall", block((0, 0, 0), (2, 2, 0.1))).changed(colour=(255, 0, 0))

    def middle(**material):
        pane = facing_away.painted(st.Paint.of(st.Material(colour=(0, 0, 1, 0.4), **material), 1))
        return (
            st.render(st.Scene((wall, pane)), front).pixels[50, 50]
            / st.render(st.Scene((wall,)), front).pixels[50, 50, 0]
        )

    assert middle() == pytest.approx([1, 0, 0])
    assert middle(double_sided=True) == pytest.approx([0, 0, 1])
    assert middle(double_sided=True, alpha_mode="MASK") == pytest.approx([1, 0, 0])
    assert middle(double_sided=True, alpha_mode="BLEND") == pytest.approx([0.6, 0, 0.4], abs=0.01)
