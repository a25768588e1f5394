import type { Feedback } from "./shapes.js";
/** Feedback on its way. An event stays until PPSR has stored it, or has refused it for good. */
export declare class Events {
    #private;
    private post;
    private onError;
    readonly waiting: Map<string, Feedback>;
    /** Told of each event that comes, and without the event when it goes. */
    onChange?: (id: string, event?: Feedback) => void;
    constructor(post: (batch: Feedback[]) => Promise<unknown>, onError: (error: unknown) => void);
    add(event: Feedback): void;
    /** Resolves to whether none is left. */
    flush(): Promise<boolean>;
}
