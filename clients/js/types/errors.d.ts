import type { Problem } from "./shapes.js";
/** A refusal by PPSR, with the fields of its problem document. */
export declare class PpsrError extends Error {
    name: string;
    /** It is 0 if no answer came. */
    status: number;
    code: string;
    errors: NonNullable<Problem["errors"]>;
    constructor(problem: Problem);
}
/** Whether PPSR refused with one of these statuses. */
export declare function hasStatus(error: unknown, ...statuses: number[]): error is PpsrError;
/** Whether the request itself is at fault, so that sending it again cannot help. */
export declare function isMistake(error: unknown): error is PpsrError;
