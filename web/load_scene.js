// Gives Load Scene a button that uploads a GLB into ComfyUI's input folder.
import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";
import { element, setWidgets, widget } from "./dom.js";

async function upload(node, file) {
  const body = new FormData();
  body.append("image", file);
  body.append("subfolder", "3d");
  const response = await api.fetchApi("/upload/image", { method: "POST", body });
  if (!response.ok) {
    app.extensionManager.toast.add({ severity: "error", summary: `${file.name}: ${response.statusText}` });
    return;
  }
  const { subfolder, name } = await response.json();
  const path = `${subfolder}/${name}`;
  const { options } = widget(node, "file");
  options.values = [...new Set([...options.values, path])];
  setWidgets(node, { file: path });
}

app.registerExtension({
  name: "SceneTransporter.LoadScene",
  nodeCreated(node) {
    if (node.comfyClass !== "SceneTransporterLoadScene") return;
    const choose = () => element("input", { type: "file", accept: ".glb", onchange: (e) => upload(node, e.target.files[0]) }).click();
    node.addWidget("button", "upload a GLB", null, choose, { serialize: false }).serialize = false;
  },
});
