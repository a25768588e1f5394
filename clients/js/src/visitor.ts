import { Client, type ClientOptions, type Method } from "./client.js";
import { hasStatus, isMistake, PpsrError } from "./errors.js";
import type { Feedback, Token } from "./shapes.js";
import { names, read, write } from "./storage.js";

// Every other entry of the storage is an event. Each has its own, so tabs overwrite none.
const GUEST = "guest";
const NEEDS_TOKEN = /^(feedback|connections|buy-again)/;

export interface VisitorOptions extends ClientOptions {
  /** Gets the signed-in user's token from your server, or null if nobody is signed in. */
  getToken?: () => Promise<Token | null>;
}

/** The person at this browser. It sends the event `change` when their lists are out of date. */
export class Visitor extends Client {
  hasAgreed = false;
  #getToken: VisitorOptions["getToken"];
  #identity?: Promise<Token>;
  #signedIn?: Token | null;

  constructor(options: VisitorOptions) {
    super(options);
    this.#getToken = options.getToken;
    this.events.onChange = write;
    addEventListener("pagehide", () => this.flush());
    addEventListener("visibilitychange", () => this.flush());
  }

  /** Until it is true, nothing about the person is stored or sent. False forgets them here. */
  consent(hasAgreed: boolean): void {
    if (!hasAgreed) {
      this.events.waiting.clear();
      for (const name of names()) write(name);
    }
    if (hasAgreed === this.hasAgreed) return;
    this.hasAgreed = hasAgreed;
    for (const name of names()) {
      const event = read<Feedback>(name);
      if (event && name !== GUEST) this.events.waiting.set(name, event);
    }
    this.reset();
  }

  /** Call it when they sign in or out without a new page. */
  reset(): void {
    this.#identity = this.#signedIn = undefined;
    this.flush();
    this.dispatchEvent(new Event("change"));
  }

  /** Their token and id. It is null without their consent, or if no token can be had now. */
  async identify(): Promise<Token | null> {
    if (!this.hasAgreed) return null;
    this.#identity ??= this.#find();
    const asked = this.#identity;
    try {
      const found = await asked;
      return this.hasAgreed ? found : null;
    } catch (error) {
      if (this.#identity === asked) {
        this.#identity = undefined;
        this.onError(error);
      }
      return null;
    }
  }

  override track(event: Feedback): void {
    // The id keeps an event from being stored for the next person who signs in here.
    if (this.hasAgreed) super.track({ user_id: this.#signedIn?.user_id, ...event });
  }

  async #find(): Promise<Token> {
    const user = await this.#getToken?.();
    if (!this.hasAgreed) throw new Error("Consent was withdrawn.");
    this.#signedIn = user;
    const guest = read<Token>(GUEST);
    if (!user) {
      const found = guest ?? ((await super.attempt("POST", "tokens", {})) as Token);
      if (this.hasAgreed) write(GUEST, found);
      return found;
    }
    if (guest) {
      await super.attempt("POST", "tokens/merge", { guest: guest.token }, user.token).then(
        () => write(GUEST),
        (error) => isMistake(error) && write(GUEST),
      );
    }
    return user;
  }

  protected override async attempt(method: Method, route: string, data: object): Promise<unknown> {
    // A list should know what they have just done.
    const hasNews = [...this.events.waiting.values()].some(({ type }) => type !== "impression");
    if (hasNews && route !== "feedback") await this.flush();
    for (let isRenewed = false; ; isRenewed = true) {
      const identity = await this.identify();
      if (!identity) return this.#attemptAsNobody(method, route, data);
      try {
        return await super.attempt(method, route, data, identity.token);
      } catch (error) {
        if (isRenewed || !hasStatus(error, 401)) throw error;
        if (read<Token>(GUEST)?.token === identity.token) write(GUEST);
        // Another request may have renewed it already.
        if ((await this.identify()) === identity) this.#identity = undefined;
      }
    }
  }

  #attemptAsNobody(method: Method, route: string, data: object): Promise<unknown> {
    if (NEEDS_TOKEN.test(route)) {
      throw new PpsrError({ status: 401, code: "no_token", detail: "Nobody is identified." });
    }
    const withheld = this.hasAgreed ? {} : { recent: undefined, feature: undefined };
    return super.attempt(method, route, { ...data, ...withheld, user_id: undefined });
  }
}
