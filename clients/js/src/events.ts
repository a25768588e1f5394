import { isMistake } from "./errors.js";
import type { Feedback } from "./shapes.js";

const BATCH = 100;
const MOST_WAITING = 1000;
const GATHER_MS = 1000;
const RETRY_MS = 15000;

/** Feedback on its way. An event stays until PPSR has stored it, or has refused it for good. */
export class Events {
  readonly waiting = new Map<string, Feedback>();
  /** Told of each event that comes, and without the event when it goes. */
  onChange?: (id: string, event?: Feedback) => void;
  #sending = new Map<string, Promise<void>>();
  #timer?: ReturnType<typeof setTimeout>;

  constructor(
    private post: (batch: Feedback[]) => Promise<unknown>,
    private onError: (error: unknown) => void,
  ) {}

  add(event: Feedback): void {
    if (this.waiting.size >= MOST_WAITING) {
      this.onError(new Error("Too many events are waiting for PPSR."));
      return;
    }
    // PPSR tells events apart by their times, so sending one twice counts it once.
    const timed = { timestamp: new Date().toISOString(), ...event };
    const id = String(Math.random());
    this.waiting.set(id, timed);
    this.onChange?.(id, timed);
    this.#timer ??= setTimeout(() => this.flush(), GATHER_MS);
  }

  /** Resolves to whether none is left. */
  async flush(): Promise<boolean> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const unsent = [...this.waiting].filter(([id]) => !this.#sending.has(id));
    while (unsent.length) {
      const batch = unsent.splice(0, BATCH);
      const sent = this.#send(batch).finally(() => {
        for (const [id] of batch) this.#sending.delete(id);
      });
      for (const [id] of batch) this.#sending.set(id, sent);
    }
    await Promise.all(this.#sending.values());
    return !this.waiting.size;
  }

  async #send(batch: [string, Feedback][]): Promise<void> {
    let done = batch;
    try {
      await this.post(batch.map(([, event]) => event));
    } catch (error) {
      this.onError(error);
      if (!isMistake(error)) {
        this.#timer ??= setTimeout(() => this.flush(), RETRY_MS);
        // In Node, an outage must not keep a program from ending.
        (this.#timer as { unref?: () => void }).unref?.();
        return;
      }
      const bad = batch.filter((_, index) => error.errors.some(({ row }) => row === index));
      if (bad.length) done = bad;
    }
    for (const [id] of done) {
      this.waiting.delete(id);
      this.onChange?.(id);
    }
    const rest = batch.filter(([id]) => this.waiting.has(id));
    if (rest.length) await this.#send(rest);
  }
}
