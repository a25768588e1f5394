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
export declare function sleep(ms: number): Promise<void>;
/** The API, for a server. A page uses `Visitor`. */
export declare class Client extends EventTarget {
    private options;
    readonly onError: (error: unknown) => void;
    protected events: Events;
    constructor(options: ClientOptions);
    list(route: api.Route, options?: api.ListOptions & api.Person): Promise<api.Answer>;
    /** Several lists, with no product twice. */
    page(rows: api.Row[], person?: api.Person): Promise<api.Answer[]>;
    /** The user's brands or the like. */
    topValues(by: string, options?: api.Filters & api.Person): Promise<api.Value[]>;
    /** The users to tell about an item. It needs a server's key with the scope `read`. */
    audience(item_id: string, n?: number): Promise<api.Prospect[]>;
    /** A token for the page of a user who has signed in. It needs a server's key. */
    token(user_id: string): Promise<api.Token>;
    /** Sends the event within a second, together with others. */
    track(event: api.Feedback): void;
    /** Sends the events now. Resolves to whether all of them are stored. */
    flush(): Promise<boolean>;
    /** Any route. `data` is the body of a POST, or else the query. Throws PpsrError. */
    call<Reply = unknown>(method: Method, route: string, data?: object): Promise<Reply>;
    protected attempt(method: Method, route: string, data: object, secret?: string): Promise<unknown>;
}
