export declare function read<Value>(name: string): Value | undefined;
/** Without a value, it removes the entry. */
export declare function write(name: string, value?: object): void;
export declare function names(): string[];
