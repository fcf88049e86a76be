// The entry for workerd, which refuses to compile bytes at run time.
import { initSync } from "../generated/core.js";
import compiled from "../generated/core_bg.wasm";
import { setLoader } from "../wasm.js";

export * from "../index.js";

setLoader(() => {
  initSync({ module: compiled });
});
