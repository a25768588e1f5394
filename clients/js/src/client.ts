import { hasStatus, PpsrError } from "./errors.js";
import { Events } from "./events.js";
import type * as api from "./shapes.js";

export type Method = "GET" | "POST" | "DELETE";

export interface ClientOptions {
  /** The recommender's address. */
  url: string;
  key: string;
  /** In milliseconds, for each try. The default is 5,000. */
  timeout?: number;
  /** The default is 2. */
  retries?: number;
  /** Told of failures that no call can throw, such as a refused event. The default logs them. */
  onError?: (error: unknown) => void;
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

function queryOf(data: object): URLSearchParams {
  const pairs = Object.entries(data).flatMap(([name, given]) =>
    [given ?? []].flat().map((value) => [name, value]),
  );
  return new URLSearchParams(pairs);
}

/** The API, for a server. A page uses `Visitor`. */
export class Client extends EventTarget {
  readonly onError: (error: unknown) => void;
  protected events: Events;

  constructor(private options: ClientOptions) {
    super();
    if (!(options.url && options.key)) throw new Error("PPSR needs a url and a key.");
    this.onError = options.onError ?? console.warn;
    this.events = new Events((batch) => this.call("POST", "feedback", batch), this.onError);
  }

  list(route: api.Route, options?: api.ListOptions & api.Person): Promise<api.Answer> {
    return this.call("POST", route, options);
  }

  /** Several lists, with no product twice. */
  async page(rows: api.Row[], person?: api.Person): Promise<api.Answer[]> {
    return (await this.call<{ rows: api.Answer[] }>("POST", "page", { ...person, rows })).rows;
  }

  /** The user's brands or the like. */
  async topValues(by: string, options?: api.Filters & api.Person): Promise<api.Value[]> {
    const asked = { ...options, by };
    return (await this.call<{ values: api.Value[] }>("POST", "top-values", asked)).values;
  }

  /** The users to tell about an item. It needs a server's key with the scope `read`. */
  async audience(item_id: string, n?: number): Promise<api.Prospect[]> {
    return (await this.call<{ users: api.Prospect[] }>("POST", "audience", { item_id, n })).users;
  }

  /** A token for the page of a user who has signed in. It needs a server's key. */
  token(user_id: string): Promise<api.Token> {
    return this.call("POST", "tokens", { user_id });
  }

  /** Sends the event within a second, together with others. */
  track(event: api.Feedback): void {
    this.events.add(event);
  }

  /** Sends the events now. Resolves to whether all of them are stored. */
  flush(): Promise<boolean> {
    return this.events.flush();
  }

  /** Any route. `data` is the body of a POST, or else the query. Throws PpsrError. */
  async call<Reply = unknown>(method: Method, route: string, data: object = {}): Promise<Reply> {
    for (let tries = 0; ; tries++) {
      try {
        return (await this.attempt(method, route, data)) as Reply;
      } catch (error) {
        const isConflict = hasStatus(error, 409) && error.code === "conflict";
        const mayPass = isConflict || hasStatus(error, 0, 408, 502, 503, 504);
        if (!mayPass || tries >= (this.options.retries ?? 2)) throw error;
        await sleep(200 * 2 ** tries * (1 + Math.random()));
      }
    }
  }

  protected async attempt(
    method: Method,
    route: string,
    data: object,
    secret = this.options.key,
  ): Promise<unknown> {
    const { url, timeout = 5000 } = this.options;
    const isPost = method === "POST";
    const query = isPost ? "" : `?${queryOf(data)}`;
    const response = await fetch(`${url.replace(/\/$/, "")}/api/v1/${route}${query}`, {
      method,
      headers: { Authorization: `Bearer ${secret}`, "PPSR-Clock": String(Date.now()) },
      body: isPost ? JSON.stringify(data) : null,
      // So that it goes on when the page is left.
      keepalive: route === "feedback",
      referrerPolicy: "strict-origin",
      signal: AbortSignal.timeout(timeout),
    }).catch(() => null);
    if (response?.status === 204) return;
    const body = await response?.json().catch(() => null);
    if (response?.ok && body) return body;
    throw new PpsrError({ ...body, status: response?.ok ? 0 : response?.status });
  }
}
