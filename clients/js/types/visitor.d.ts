import { Client, type ClientOptions, type Method } from "./client.js";
import type { Feedback, Token } from "./shapes.js";
export interface VisitorOptions extends ClientOptions {
    /** Gets the signed-in user's token from your server, or null if nobody is signed in. */
    getToken?: () => Promise<Token | null>;
}
/** The person at this browser. It sends the event `change` when their lists are out of date. */
export declare class Visitor extends Client {
    #private;
    hasAgreed: boolean;
    constructor(options: VisitorOptions);
    /** Until it is true, nothing about the person is stored or sent. False forgets them here. */
    consent(hasAgreed: boolean): void;
    /** Call it when they sign in or out without a new page. */
    reset(): void;
    /** Their token and id. It is null without their consent, or if no token can be had now. */
    identify(): Promise<Token | null>;
    track(event: Feedback): void;
    protected attempt(method: Method, route: string, data: object): Promise<unknown>;
}
