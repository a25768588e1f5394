import { defineConnect } from "./connect.js";
import { defineList } from "./list.js";
import type { Token } from "./shapes.js";
import { Visitor } from "./visitor.js";

/** Defines <ppsr-list> and <ppsr-connect>, and reports presses on what has `data-ppsr-event`. */
export function defineElements(visitor: Visitor): void {
  defineList(visitor);
  defineConnect(visitor);
  addEventListener("click", ({ target }) => {
    const pressed = (target as Element).closest?.<HTMLElement>("[data-ppsr-event]");
    const { ppsrEvent, itemId } = pressed?.dataset ?? {};
    if (ppsrEvent && itemId) visitor.track({ type: ppsrEvent, item_id: itemId });
  });
}

/** Sets the page up from the attributes of its script tag, if it has one with a key. */
export function startFromTag(): Visitor | undefined {
  const tag = globalThis.document?.querySelector<HTMLScriptElement>("script[data-ppsr-key]");
  if (!tag) return;
  const { ppsrKey = "", url = new URL(tag.src).origin, tokenUrl, itemId, consent } = tag.dataset;
  const getToken = tokenUrl ? () => tokenFrom(tokenUrl) : undefined;
  const visitor = new Visitor({ url, key: ppsrKey, getToken });

  let unreported = itemId;
  visitor.addEventListener("change", () => {
    if (!(unreported && visitor.hasAgreed)) return;
    visitor.track({ type: "view", item_id: unreported });
    unreported = undefined;
  });
  if (consent) visitor.consent(consent === "true");
  defineElements(visitor);
  return visitor;
}

async function tokenFrom(url: string): Promise<Token | null> {
  const response = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(5000) });
  if (response.status === 200) return response.json();
  if (response.status === 204 || response.status === 401) return null;
  throw new Error(`${url} answered ${response.status}, and no token.`);
}
