import { startFromTag } from "./script.js";

export { Client, type ClientOptions } from "./client.js";
export { PpsrError } from "./errors.js";
export { defineElements } from "./script.js";
export type * from "./shapes.js";
export { Visitor, type VisitorOptions } from "./visitor.js";

/** The one that the page's script tag has set up. */
export const visitor = startFromTag();
