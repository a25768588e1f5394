// A shop's template, with an item's values in the place of `{title}` and the like.

import type { Item } from "./shapes.js";

const PLACEHOLDER = /\{([^{}]+)\}/g;
const ONLY_A_PLACEHOLDER = /^\{[^{}]+\}$/;
const ALWAYS_GIVEN = /^(item_id|title|score|source|reason)$/;
const HOLDS_CODE = /^(on|style$|srcdoc$)/;
const HOLDS_ADDRESS = /(href|src|srcset|action|poster|^data)$/;

export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties?: Partial<HTMLElementTagNameMap[Tag]>,
): HTMLElementTagNameMap[Tag] {
  return Object.assign(document.createElement(tag), properties);
}

/** The attributes that it names. */
export function fieldsOf(template: HTMLTemplateElement): string[] {
  const named = new Set<string>();
  fill(template.content.cloneNode(true), (name) => named.add(name) && "");
  return [...named].filter((name) => !ALWAYS_GIVEN.test(name));
}

/** A copy for the item. Its values stay text: none becomes markup, a script or a style. */
export function filled(template: HTMLTemplateElement, item: Item): Node {
  const copy = template.content.cloneNode(true);
  fill(copy, (name) => [item[name] ?? ""].flat().join(", "));
  return copy;
}

function fill(node: Node, textOf: (name: string) => string): void {
  const replaced = (text: string, encode: (value: string) => string = String) =>
    text.replace(PLACEHOLDER, (_, name) => encode(textOf(name)));

  if (node instanceof Text) node.data = replaced(node.data);
  if (node instanceof Element) {
    if (node.matches("script,style")) return;
    for (const { name, value } of [...node.attributes]) {
      if (!value.match(PLACEHOLDER)) continue;
      const isAddress = HOLDS_ADDRESS.test(name);
      const isPart = isAddress && !ONLY_A_PLACEHOLDER.test(value);
      const text = replaced(value, isPart ? encodeURIComponent : String);
      if (HOLDS_CODE.test(name) || (isAddress && !isWebAddress(text))) node.removeAttribute(name);
      else node.setAttribute(name, text);
    }
  }
  for (const child of node.childNodes) fill(child, textOf);
}

function isWebAddress(href: string): boolean {
  return href !== "" && /^https?:$/.test(make("a", { href }).protocol);
}
