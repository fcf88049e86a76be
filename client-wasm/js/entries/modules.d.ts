/** workerd compiles an imported module at deployment. */
declare module "*.wasm" {
  const compiled: WebAssembly.Module;
  export default compiled;
}

/** The build turns this file into a string. */
declare module "*.wasm.gz" {
  const base64: string;
  export default base64;
}
