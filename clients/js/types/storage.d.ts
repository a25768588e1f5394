export declare function read<Value>(name: string): Value | undefined;
/** Without a value, it removes the entry. */
export declare function write(name: string, value?: object): void;
export declare function names(): string[];
/** For when another tab has changed that entry, or the browser has brought this page back as it was. */
export declare function onChangeElsewhere(name: string, listener: () => void): void;
