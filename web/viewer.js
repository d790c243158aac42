// Borrows ComfyUI's own 3D viewer, which has no public hook, for a node that returns "3d".
import { app } from "../../scripts/app.js";
import { widget } from "./dom.js";

const OWNER = "SaveGLB";

const extension = (name) => app.extensions.find((candidate) => candidate.name === name);

export function addViewerInput(definition) {
  if (app.widgets.PREVIEW_3D || extension("Comfy.Load3DLazy")) definition.input.required.image = ["PREVIEW_3D"];
}

/** Rejects, with the reason, if the viewer cannot be had. */
export async function attachViewer(node) {
  const viewer = widget(node, "image");
  if (!viewer) throw new Error("this ComfyUI has no 3D preview widget");
  viewer.options.serialize = false; // or each new file name in it would run the node again
  if (!new OffscreenCanvas(1, 1).getContext("webgl2")) throw new Error("this browser has no WebGL 2");

  // The viewer's code is only fetched once a graph holds a core 3D node.
  await extension("Comfy.Load3DLazy")?.beforeConfigureGraph?.({ nodes: [{ type: OWNER }] });
  const { comfyClass } = node.constructor;
  const listener = node.onExecuted;
  let attaching;
  node.constructor.comfyClass = OWNER; // it serves only that class, and checks before it first awaits
  try {
    attaching = extension(`Comfy.${OWNER}`)?.nodeCreated(node, app);
  } finally {
    node.constructor.comfyClass = comfyClass;
  }
  await attaching;
  if (node.onExecuted === listener) throw new Error("this ComfyUI does not lend it to other nodes");
}
