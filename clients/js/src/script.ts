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
    if (!pressed) return;
    const { itemId, answerId } = pressed.closest<HTMLElement>("[data-item-id]")?.dataset ?? {};
    const type = pressed.dataset.ppsrEvent;
    if (type && itemId) visitor.track({ type, item_id: itemId, answer_id: answerId });
    else visitor.onError(new Error("A data-ppsr-event needs a type, and a data-item-id."));
  });
}

/** Sets the page up from the attributes of its script tag, if it has one with a key. */
export function startFromTag(): Visitor | undefined {
  const tag = globalThis.document?.querySelector<HTMLScriptElement>("script[data-ppsr-key]");
  // A second copy of the script would report everything twice.
  if (!tag || customElements.get("ppsr-list")) return;
  const { ppsrKey = "", url = new URL(tag.src).origin, tokenUrl, itemId, consent } = tag.dataset;
  const getToken = tokenUrl ? () => tokenFrom(tokenUrl) : undefined;
  const visitor = new Visitor({ url, key: ppsrKey, getToken });

  let unreported = itemId;
  visitor.addEventListener("change", () => {
    if (!(unreported && visitor.hasAgreed)) return;
    visitor.track({ type: "view", item_id: unreported });
    unreported = undefined;
  });
  if (consent) visitor.consent(consent.toLowerCase() === "true");
  defineElements(visitor);
  return visitor;
}

async function tokenFrom(url: string): Promise<Token | null> {
  const options: RequestInit = { cache: "no-store", signal: AbortSignal.timeout(5000) };
  const response = await fetch(url, options).catch(() => null);
  if (response?.status === 204 || response?.status === 401) return null;
  const body = await response?.json().catch(() => null);
  if (typeof body?.token === "string" && body.user_id) return body;
  throw new Error(`${url} answered ${response?.status ?? "nothing"}, and no {token, user_id}.`);
}
