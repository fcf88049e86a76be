// What tests of every area share. CONTRIBUTING.md has an example.
export { BACKGROUND_CONTEXT as context, withAbortSignal } from "@earendil-works/chord/context";
export { getOrThrow } from "@earendil-works/pi-durable/env";
export * from "./browsers.mjs";
export * from "./chain.mjs";
export * from "./folders.mjs";
export * from "./jobs.mjs";
export * from "./paths.mjs";
export * from "./processes.mjs";
export * from "./proxy.mjs";
export * from "./relay.mjs";
export * from "./released.mjs";
export * from "./site.mjs";
export * from "./sshd.mjs";
export * from "./wait.mjs";
export * from "./workerd.mjs";
