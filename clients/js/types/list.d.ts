import type { Visitor } from "./visitor.js";
/** Defines <ppsr-list>. */
export declare function defineList(visitor: Visitor): void;
