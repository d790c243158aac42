// glTF-Transform as a second reader and writer.
//   describe FILE...    prints each file's triangles in scene coordinates, with their materials
//   squeeze HOW IN OUT  writes a file again with draco or quantize
const { createHash } = require("crypto");
const { Logger, NodeIO } = require("@gltf-transform/core");
const { ALL_EXTENSIONS } = require("@gltf-transform/extensions");
const functions = require("@gltf-transform/functions");
const draco = require("draco3dgltf");

function resolved({ json, resources }, material) {
  return JSON.parse(JSON.stringify(material), (key, info) => {
    if (!key.endsWith("Texture")) return key === "name" ? undefined : info;
    const texture = json.textures[info.index];
    const { uri } = json.images[(texture.extensions?.EXT_texture_webp ?? texture).source];
    const image = createHash("sha1").update(resources[uri]).digest("hex");
    return { ...info, index: undefined, image, sampler: json.samplers[texture.sampler] };
  });
}

async function describe(io, path) {
  const document = await io.read(path);
  document.disposeExtension("KHR_draco_mesh_compression");
  await document.transform(functions.uninstance());
  const [root, written, primitives] = [document.getRoot(), await io.writeJSON(document), []];
  root.getDefaultScene().traverse((node) => {
    for (const primitive of node.getMesh()?.listPrimitives() ?? []) {
      if (primitive.getMode() > 4) functions.convertPrimitiveToTriangles(primitive);
      const count = primitive.getAttribute("POSITION").getCount();
      const indices = Array.from(primitive.getIndices()?.getArray() ?? Array(count).keys());
      const corners = (name) => [name, indices.map((index) => primitive.getAttribute(name).getElement(index, []))];
      const material = written.json.materials?.[root.listMaterials().indexOf(primitive.getMaterial())];
      primitives.push({
        matrix: node.getWorldMatrix(),
        material: resolved(written, material ?? { pbrMetallicRoughness: {} }),
        corners: Object.fromEntries(primitive.listSemantics().map(corners)),
      });
    }
  });
  return primitives;
}

async function main([command, ...paths]) {
  const io = new NodeIO().setLogger(new Logger(Logger.Verbosity.ERROR)).registerExtensions(ALL_EXTENSIONS);
  io.registerDependencies({
    "draco3d.decoder": await draco.createDecoderModule(),
    "draco3d.encoder": await draco.createEncoderModule(),
  });
  if (command === "describe") {
    console.log(JSON.stringify(await Promise.all(paths.map((path) => describe(io, path)))));
  } else {
    const [how, from, to] = paths;
    await io.write(to, await (await io.read(from)).transform(functions[how]()));
  }
}

main(process.argv.slice(2));
