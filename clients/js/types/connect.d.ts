import type { Visitor } from "./visitor.js";
/** Defines <ppsr-connect>. The network sends the browser back to a page that has one. */
export declare function defineConnect(visitor: Visitor): void;
