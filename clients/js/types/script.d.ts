import { Visitor } from "./visitor.js";
/** Defines <ppsr-list> and <ppsr-connect>, and reports presses on what has `data-ppsr-event`. */
export declare function defineElements(visitor: Visitor): void;
/** Sets the page up from the attributes of its script tag, if it has one with a key. */
export declare function startFromTag(): Visitor | undefined;
