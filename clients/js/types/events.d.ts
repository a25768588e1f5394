import type { Feedback } from "./shapes.js";
/** Feedback on its way. An event stays until PPSR has stored it, or has refused it for good. */
export declare class Events {
    #private;
    private post;
    private onError;
    readonly waiting: Map<string, Feedback>;
    mostWaiting: number;
    /** Told of each event that comes, and without the event when it goes. */
    onChange?: (id: string, event?: Feedback) => void;
    constructor(post: (batch: Feedback[]) => Promise<unknown>, onError: (error: unknown) => void);
    /** Returns the event as it will be sent. */
    add(event: Feedback): Feedback;
    /** Resolves to whether all that were waiting are stored. */
    flush(): Promise<boolean>;
}
