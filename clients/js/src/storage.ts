// The page's local storage, which a browser may refuse. What is kept then lasts only for the page.

const PREFIX = "ppsr:";

function unlessRefused<Result>(use: () => Result): Result | undefined {
  try {
    return use();
  } catch {
    return undefined;
  }
}

export function read<Value>(name: string): Value | undefined {
  return unlessRefused(() => JSON.parse(localStorage[PREFIX + name]));
}

/** Without a value, it removes the entry. */
export function write(name: string, value?: object): void {
  unlessRefused(() => {
    if (value) localStorage.setItem(PREFIX + name, JSON.stringify(value));
    else localStorage.removeItem(PREFIX + name);
  });
}

export function names(): string[] {
  const keys = unlessRefused(() => Object.keys(localStorage)) ?? [];
  return keys.filter((key) => key.startsWith(PREFIX)).map((key) => key.slice(PREFIX.length));
}

/** For when another tab has changed that entry, or the browser has brought this page back as it was. */
export function onChangeElsewhere(name: string, listener: () => void): void {
  addEventListener("storage", ({ key }) => key === PREFIX + name && listener());
  addEventListener("pageshow", ({ persisted }) => persisted && listener());
}
