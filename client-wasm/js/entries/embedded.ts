// The entry for every runtime but workerd. The wasm is inside it, so there is no file for a bundler to lose or for a
// server to get wrong. It is gzipped before base64, which a server's own compression then all but undoes.
import init from "../generated/core.js";
import packed from "../generated/core_bg.wasm.gz";
import { setLoader } from "../wasm.js";

export * from "../index.js";

const EMPTY_MODULE = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];

setLoader(async () => {
  await checkWasmIsAllowed();
  const gzipped = new Blob([Uint8Array.from(atob(packed), (char) => char.charCodeAt(0))]);
  const bytes = await new Response(gzipped.stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
  await init({ module_or_path: bytes });
});

/** Browsers report a policy's refusal as they do a bad module, but only a policy refuses the empty one. */
async function checkWasmIsAllowed(): Promise<void> {
  if (typeof WebAssembly === "undefined") {
    throw new Error("WebAssembly is switched off here, as in a browser's lockdown mode; allow it for this site");
  }
  try {
    await WebAssembly.instantiate(new Uint8Array(EMPTY_MODULE));
  } catch (cause) {
    throw new Error(
      "compiling WebAssembly is forbidden here; in a page, add 'wasm-unsafe-eval' to script-src in the " +
        'Content-Security-Policy; in a Cloudflare worker, bundle with the export condition "workerd"',
      { cause },
    );
  }
}
