import { isMistake } from "./errors.js";
import type { Answer, Row } from "./shapes.js";
import { fieldsOf, filled, make } from "./template.js";
import type { Visitor } from "./visitor.js";

// The attributes that are parameters of the API. Several values have `|` between them.
const SINGLE = ["route", "n", "scenario", "variety", "days", "fallback"];
const SEVERAL = ["item-id", "category", "attribute", "exclude"];
// These lists rest on what is not sent without consent.
const NEEDS_CONSENT = "[route=buy-again], [recent][attribute*='$item']:not([item-id])";
// So much of an item must be on screen for an impression.
const IN_VIEW = 0.5;

/** Defines <ppsr-list>. */
export function defineList(visitor: Visitor): void {
  let timer: ReturnType<typeof setTimeout> | undefined;
  let latestTurn = 0;

  function loadSoon(): void {
    clearTimeout(timer);
    timer = setTimeout(load);
  }

  // All lists share a request, so that no product is in two.
  function load(): void {
    const turn = ++latestTurn;
    const lists = [...document.querySelectorAll<List>("ppsr-list")];
    const recent = lists.flatMap((list) => list.values("recent") ?? []);

    async function ask(some: List[]): Promise<void> {
      if (!some.length) return;
      try {
        const rows = some.map((list) => list.row());
        const answers = await visitor.page(rows, { recent });
        if (turn !== latestTurn) return;
        for (const [place, list] of some.entries()) list.show(answers[place]);
      } catch (error) {
        // One mistaken row must not empty the others.
        if (isMistake(error) && some.length > 1) {
          for (const list of some) ask([list]);
        } else if (turn === latestTurn) {
          visitor.onError(error);
          for (const list of some) list.fail();
        }
      }
    }

    const needsUser = (list: List) => !visitor.hasAgreed && list.matches(NEEDS_CONSENT);
    for (const list of lists.filter(needsUser)) list.show({ answer_id: "", items: [] });
    ask(lists.filter((list) => !needsUser(list)));
  }

  class List extends HTMLElement {
    static observedAttributes = [...SINGLE, ...SEVERAL, "recent", "include-seen"];
    /** The shop's own items, which stand in while PPSR has given none. */
    #own?: Node[];
    #watcher?: IntersectionObserver;

    connectedCallback(): void {
      loadSoon();
    }

    attributeChangedCallback(): void {
      loadSoon();
    }

    values(name: string): string[] | undefined {
      return this.getAttribute(name)?.split("|").filter(Boolean);
    }

    row(): Row {
      const row: Record<string, unknown> = { fields: fieldsOf(this.#template()) };
      for (const name of SINGLE) row[name] = this.getAttribute(name) || undefined;
      for (const name of SEVERAL) row[name.replace("-", "_")] = this.values(name);
      if (row.route === "similar-items") row.item_id = this.getAttribute("item-id") || undefined;
      row.include_seen = this.getAttribute("include-seen")?.replace(/^$/, "true");
      return { ...row, route: row.route ?? "recommendations" } as Row;
    }

    show({ answer_id, items }: Pick<Answer, "answer_id" | "items">): void {
      const template = this.#template();
      const entries: Element[] = [];
      const report = (type: string, entry: Element) =>
        visitor.track({ type, answer_id, item_id: items[entries.indexOf(entry)].item_id });

      this.#watcher?.disconnect();
      this.#watcher = new IntersectionObserver(
        (changes, watcher) => {
          for (const { target, intersectionRatio } of changes) {
            if (intersectionRatio < IN_VIEW) continue;
            watcher.unobserve(target);
            report("impression", target);
          }
        },
        { threshold: IN_VIEW },
      );
      for (const item of items) {
        const entry = make("li");
        Object.assign(entry.dataset, { itemId: item.item_id, answerId: answer_id });
        entry.append(filled(template, item));
        entry.onclick = entry.onauxclick = ({ target, button }) => {
          if (button < 2 && (target as Element).closest("a,button")) report("click", entry);
        };
        this.#watcher.observe(entry);
        entries.push(entry);
      }
      this.#put(entries, items.length ? "ready" : "empty");
    }

    fail(): void {
      if (this.#own) this.#put(this.#own, "failed");
      else this.setAttribute("state", "failed");
    }

    #put(entries: Node[], state: string): void {
      const list = this.querySelector("ol,ul") ?? this.appendChild(make("ol"));
      this.#own ??= [...list.childNodes];
      const focused = [...list.children].findIndex((entry) => entry.matches(":focus-within"));
      list.replaceChildren(...entries);
      list.children[focused]
        ?.querySelector<HTMLElement>("a,button")
        ?.focus({ preventScroll: true });
      this.setAttribute("state", state);
    }

    #template(): HTMLTemplateElement {
      const href = this.getAttribute("href");
      const title = href ? make("a", { href }) : make("span");
      title.append("{title}");
      const plain = make("template");
      plain.content.append(title, " ", make("small", { textContent: "{reason}" }));
      return this.querySelector("template") ?? plain;
    }
  }

  visitor.addEventListener("change", loadSoon);
  customElements.define("ppsr-list", List);
}
