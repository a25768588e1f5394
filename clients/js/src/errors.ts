import type { Problem } from "./shapes.js";

/** A refusal by PPSR, with the fields of its problem document. */
export class PpsrError extends Error {
  override name = "PpsrError";
  /** It is 0 if no answer came. */
  status: number;
  code: string;
  errors: NonNullable<Problem["errors"]>;

  constructor(problem: Problem) {
    const [first] = problem.code === "bad_records" ? (problem.errors ?? []) : [];
    const detail = problem.detail ?? "PPSR gave no answer, or does not take this page's origin.";
    super(first ? `A record's ${first.field} ${first.detail}.` : detail);
    this.status = problem.status ?? 0;
    this.code = problem.code ?? "unreachable";
    this.errors = problem.errors ?? [];
  }
}

/** Whether PPSR refused with one of these statuses. */
export function hasStatus(error: unknown, ...statuses: number[]): error is PpsrError {
  return error instanceof PpsrError && statuses.includes(error.status);
}

/** Whether the request itself is at fault, so that sending it again cannot help. */
export function isMistake(error: unknown): error is PpsrError {
  return hasStatus(error, 400, 403, 404, 413);
}
