// Gives Load Scene a button that uploads a model, with the files that it refers to, into ComfyUI's input folder.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element, setWidgets, widget } from "./dom.js";

const MODELS = [".glb", ".gltf", ".obj", ".ply", ".stl"];
const COMPANIONS = [".mtl", ".bin", ".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tga", ".tif", ".tiff", ".safetensors"];

const isModel = ({ name }) => MODELS.some((suffix) => name.toLowerCase().endsWith(suffix));

async function send(file, folder) {
  const body = new FormData();
  body.append("image", file);
  body.append("subfolder", folder);
  const response = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!response.ok) throw new Error(`${file.name}: ${response.statusText}`);
  const { subfolder, name } = await response.json();
  return `${subfolder}/${name}`;
}

async function upload(node, files) {
  if (!files.some(isModel)) throw new Error(`Choose a model too: ${MODELS.join(", ")}`);
  // ComfyUI renames a file whose name is taken, which would part a model from its textures.
  const folder = files.every(isModel) ? "3d" : `3d/${Date.now()}`;
  const paths = await Promise.all(files.map((file) => send(file, folder)));
  const models = paths.filter((_, index) => isModel(files[index]));
  const { options } = widget(node, "file");
  options.values = [...new Set([...options.values, ...models])];
  setWidgets(node, { file: models[0] });
}

app.registerExtension({
  name: "SceneTransporter.LoadScene",
  nodeCreated(node) {
    if (node.comfyClass !== "SceneTransporterLoadScene") return;
    const complain = ({ message }) => app.extensionManager.toast.add({ severity: "error", summary: message });
    const onchange = ({ target }) => upload(node, [...target.files]).catch(complain);
    const choose = () => element("input", { type: "file", multiple: true, accept: [...MODELS, ...COMPANIONS].join(), onchange }).click();
    node.addWidget("button", "upload a model", null, choose, { serialize: false }).serialize = false;
  },
});
