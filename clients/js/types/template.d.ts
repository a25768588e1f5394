import type { Item } from "./shapes.js";
export declare function make<Tag extends keyof HTMLElementTagNameMap>(tag: Tag, properties?: Partial<HTMLElementTagNameMap[Tag]>): HTMLElementTagNameMap[Tag];
/** The attributes that it names. */
export declare function fieldsOf(template: HTMLTemplateElement): string[];
/** A copy for the item. Its values stay text: none becomes markup, a script or a style. */
export declare function filled(template: HTMLTemplateElement, item: Item): Node;
