import { sleep } from "./client.js";
import { read, write } from "./storage.js";
import { make } from "./template.js";
import type { Visitor } from "./visitor.js";

// An attribute such as `text-connect` takes the place of each.
const TEXTS = {
  connect: "Connect your social account",
  disconnect: "Disconnect your social account",
  connected: "Your social account is connected.",
  disconnected: "Your social account is disconnected.",
  declined: "You chose not to connect.",
  unavailable: "That did not work. Try again later.",
};
// An entry of the storage. Without it, a `state` in the address is somebody else's.
const STARTED = "connecting";
type TextName = keyof typeof TEXTS;

/** Defines <ppsr-connect>. The network sends the browser back to a page that has one. */
export function defineConnect(visitor: Visitor): void {
  const announce = () => visitor.dispatchEvent(new Event("change"));

  async function awaitSocialList(): Promise<void> {
    for (let wait = 500; wait < 30000; wait *= 1.5) {
      if ((await visitor.list("recommendations", { n: 1 })).social !== "pending") break;
      await sleep(wait);
    }
    announce();
  }

  class Connect extends HTMLElement {
    #button = make("button", { type: "button", hidden: true, onclick: () => this.#press() });
    #status = make("p", { role: "status" });
    #isConnected = false;
    #update = () => this.#look().catch(this.#fail);
    #fail = (error: unknown) => {
      visitor.onError(error);
      this.#say(this.#status, "unavailable");
    };

    connectedCallback(): void {
      this.append(this.#button, this.#status);
      visitor.addEventListener("change", this.#update);
      this.#update();
    }

    disconnectedCallback(): void {
      visitor.removeEventListener("change", this.#update);
    }

    #say(element: HTMLElement, name: TextName): void {
      element.textContent = this.getAttribute(`text-${name}`) ?? TEXTS[name];
    }

    #returnTo(): string {
      return new URL(this.getAttribute("return-to") ?? location.pathname, location.href).href;
    }

    async #look(): Promise<void> {
      if (!(await visitor.identify())) {
        this.#button.hidden = true;
        return;
      }
      const { state, code, error, iss } = Object.fromEntries(new URLSearchParams(location.search));
      if (read(STARTED) && state && (code || error)) {
        write(STARTED);
        history.replaceState(history.state, "", location.pathname);
        await visitor
          .call<{ outcome: TextName }>("POST", "connections/finish", { state, code, error, iss })
          .then(({ outcome }) => {
            this.#say(this.#status, outcome);
            if (outcome === "connected") awaitSocialList().catch(visitor.onError);
          }, this.#fail);
      }
      const { connected } = await visitor.call<{ connected: boolean }>("GET", "connections");
      this.#isConnected = connected;
      this.#say(this.#button, connected ? "disconnect" : "connect");
      this.#button.hidden = false;
    }

    async #press(): Promise<void> {
      try {
        if (this.#isConnected) {
          await visitor.call("DELETE", "connections");
          this.#say(this.#status, "disconnected");
          announce();
        } else {
          const asked = { return_to: this.#returnTo() };
          const { url } = await visitor.call<{ url: string }>("POST", "connections/start", asked);
          write(STARTED, {});
          location.assign(url);
        }
      } catch (error) {
        this.#fail(error);
      }
    }
  }

  customElements.define("ppsr-connect", Connect);
}
