import { Client, type ClientOptions, type Method, sleep } from "./client.js";
import { hasStatus, isMistake, PpsrError } from "./errors.js";
import type { Feedback, Person, Token } from "./shapes.js";
import { names, onChangeElsewhere, read, write } from "./storage.js";

// The entries of the storage. The first is there while they consent, with who last signed in.
const PERSON = "person";
const GUEST = "guest";
// Each event has an entry of its own, so that tabs overwrite none.
const EVENT = "event ";
const NEEDS_TOKEN = /^(feedback|connections|buy-again)/;
const MOST_WAITING = 1000;
// A list waits no longer than this for the events before it.
const PATIENCE_MS = 1000;

export interface VisitorOptions extends ClientOptions {
  /** Gets the signed-in user's token from your server, or null if nobody is signed in. */
  getToken?: () => Promise<Token | null>;
}

/** The person at this browser. It sends the event `change` when their lists are out of date. */
export class Visitor extends Client {
  hasAgreed = false;
  #getToken: VisitorOptions["getToken"];
  #identity?: Promise<Token>;
  /** Unset until the shop has said who is signed in. */
  #person?: Person;
  #turn = 0;
  /** Another tab has changed the person. This one must not answer by changing them back. */
  #isFollowing = false;
  /** The events from before the shop has said that. */
  #early = new Set<Feedback>();

  constructor(options: VisitorOptions) {
    super(options);
    if (options.key.startsWith("ppsr_")) {
      throw new Error("This page shows a server's key. Revoke it, and use a browser's.");
    }
    this.#getToken = options.getToken;
    this.events.mostWaiting = MOST_WAITING;
    this.events.onChange = (id, event) => write(EVENT + id, event);
    addEventListener("pagehide", () => this.flush());
    addEventListener("visibilitychange", () => this.flush());
    onChangeElsewhere(PERSON, () => {
      const person = read<Person>(PERSON);
      if (!this.hasAgreed) return;
      if (!person) this.consent(false);
      else if (this.#person && person.user_id !== this.#person.user_id) this.#restart(true);
    });
  }

  /** Until it is true, nothing about the person is stored or sent. False forgets them here. */
  consent(hasAgreed: boolean): void {
    // A cookie's "false" must not pass for a yes.
    const isYes = hasAgreed === true;
    if (!isYes) {
      this.events.waiting.clear();
      for (const name of names()) write(name);
    }
    if (isYes === this.hasAgreed) return;
    this.hasAgreed = isYes;
    if (isYes) write(PERSON, read<Person>(PERSON) ?? {});
    for (const name of names().filter((each) => each.startsWith(EVENT))) {
      const event = read<Feedback>(name);
      if (event) this.events.waiting.set(name.slice(EVENT.length), event);
    }
    this.reset();
  }

  /** Call it when they sign in or out without a new page. */
  reset(): void {
    this.#restart(false);
  }

  #restart(isFollowing: boolean): void {
    // A user's last events need that user's token.
    if (this.#person?.user_id) this.flush();
    this.#identity = this.#person = undefined;
    this.#isFollowing = isFollowing;
    this.#turn++;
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
    if (!this.hasAgreed) return;
    // The id keeps an event from being stored for the next person who signs in here.
    const added = this.events.add({ ...(this.#person ?? read<Person>(PERSON)), ...event });
    if (!this.#person) this.#early.add(added);
  }

  async #find(): Promise<Token> {
    const turn = this.#turn;
    const user = await this.#getToken?.();
    if (turn !== this.#turn) throw new Error("The person has changed.");
    this.#notePerson(user?.user_id);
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

  #notePerson(user_id?: string): void {
    this.#person = { user_id };
    if (!this.#isFollowing) write(PERSON, this.#person);
    for (const [id, event] of this.events.waiting) {
      if (this.#early.has(event)) write(EVENT + id, Object.assign(event, this.#person));
    }
    this.#early.clear();
  }

  protected override async attempt(method: Method, route: string, data: object): Promise<unknown> {
    // A list should know what they have just done.
    const hasNews = [...this.events.waiting.values()].some(({ type }) => type !== "impression");
    if (hasNews && route !== "feedback") await Promise.race([this.flush(), sleep(PATIENCE_MS)]);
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
