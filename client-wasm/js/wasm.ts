/** Loads the wasm module on first use, in the way that the entry for this runtime has chosen. */

let load: () => void | Promise<void>;
let loading: Promise<void> | undefined;
let loaded = false;

export function setLoader(loader: typeof load): void {
  load = loader;
}

/** Gives no promise once the module is there, so that a call then starts within its caller's own step. */
export function loadWasm(): Promise<void> | undefined {
  if (loaded) return undefined;
  loading ??= Promise.resolve(load()).then(
    () => {
      loaded = true;
    },
    (error: unknown) => {
      loading = undefined;
      throw error;
    },
  );
  return loading;
}
