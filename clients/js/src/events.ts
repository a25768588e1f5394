import { isMistake } from "./errors.js";
import type { Feedback } from "./shapes.js";

const BATCH = 100;
const GATHER_MS = 1000;
const RETRY_MS = 15000;

type Batch = [id: string, event: Feedback][];

/** Feedback on its way. An event stays until PPSR has stored it, or has refused it for good. */
export class Events {
  readonly waiting = new Map<string, Feedback>();
  mostWaiting = 1_000_000;
  /** Told of each event that comes, and without the event when it goes. */
  onChange?: (id: string, event?: Feedback) => void;
  #sending = new Map<string, Promise<void>>();
  #dropped = 0;
  #timer?: ReturnType<typeof setTimeout>;

  constructor(
    private post: (batch: Feedback[]) => Promise<unknown>,
    private onError: (error: unknown) => void,
  ) {}

  /** Returns the event as it will be sent. */
  add(event: Feedback): Feedback {
    // PPSR tells events apart by their times, so sending one twice counts it once.
    const timed = { timestamp: new Date().toISOString(), ...event };
    if (this.waiting.size >= this.mostWaiting) {
      this.onError(new Error("Too many events are waiting for PPSR, so one was dropped."));
      return timed;
    }
    const id = String(Math.random());
    this.waiting.set(id, timed);
    this.onChange?.(id, timed);
    this.#timer ??= setTimeout(() => this.flush(), GATHER_MS);
    return timed;
  }

  /** Resolves to whether all that were waiting are stored. */
  async flush(): Promise<boolean> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const [all, droppedBefore] = [[...this.waiting], this.#dropped];
    const unsent = all.filter(([id]) => !this.#sending.has(id));
    const sent = this.#send([...unsent]).finally(() => {
      for (const [id] of unsent) this.#sending.delete(id);
    });
    for (const [id] of unsent) this.#sending.set(id, sent);
    await Promise.all(new Set(this.#sending.values()));
    return this.#dropped === droppedBefore && !all.some(([id]) => this.waiting.has(id));
  }

  async #send(left: Batch): Promise<void> {
    while (left.length) {
      const batch = left.splice(0, BATCH).filter(([id]) => this.waiting.has(id));
      let done = batch;
      try {
        if (batch.length) await this.post(batch.map(([, event]) => event));
      } catch (error) {
        this.onError(error);
        if (!isMistake(error)) return this.#retryLater();
        // The others go again without the bad ones.
        const bad = batch.filter((_, index) => error.errors.some(({ row }) => row === index));
        if (bad.length) done = bad;
        this.#dropped += done.length;
        left.unshift(...batch);
      }
      for (const [id] of done) {
        this.waiting.delete(id);
        this.onChange?.(id);
      }
    }
  }

  #retryLater(): void {
    this.#timer ??= setTimeout(() => this.flush(), RETRY_MS);
    // In Node, an outage must not keep a program from ending.
    (this.#timer as { unref?: () => void }).unref?.();
  }
}
