// Drives the client machine of tests/embed/wasm with `fetch` and one timer.

export type Json = Record<string, unknown>;

interface Exports {
  memory: { buffer: ArrayBuffer };
  mcp_buffer(size: number): number;
  mcp_handle(now: number, size: number): number;
  mcp_poll_action(): number;
  mcp_poll_timeout(): number;
}

interface Http {
  exchange: number;
  target: string | null;
  method: string;
  headers: [string, string][];
  body: string | null;
}

type Action =
  | ({ kind: "http" } & Http)
  | { kind: "abort"; exchange: number }
  | { kind: "result"; call: number; result: Json }
  | { kind: "error"; call: number; error: string }
  | { kind: "news"; call: number; news: Json }
  | { kind: "closed" };

export interface Options {
  /** Gets a call's progress, or a watch's honored filter and then its updates. */
  onNews?: (news: Json) => void;
  signal?: AbortSignal;
}

type Call = Options & { resolve(result: Json): void; reject(error: Error): void };

export class Client {
  readonly #core: Exports;
  readonly #url: string;
  readonly #calls = new Map<number, Call>();
  readonly #exchanges = new Map<number, AbortController>();
  #lastCall = 0;
  #timer?: ReturnType<typeof setTimeout>;
  #onClosed = () => {};
  readonly #closed = new Promise<void>((resolve) => (this.#onClosed = resolve));

  constructor(module: WebAssembly.Module, url: string, legacy = false) {
    this.#core = new WebAssembly.Instance(module).exports as unknown as Exports;
    this.#url = url;
    this.#handle({ connect: { url, legacy, seed: Math.floor(Math.random() * 2 ** 32) } });
  }

  request(method: string, params: Json, options: Options = {}): Promise<Json> {
    return this.#start(options, (call) => ({ call: { call, method, params } }));
  }

  /** Follows changes until the signal cancels it. */
  watch(filter: Json, options: Options): Promise<Json> {
    return this.#start(options, (call) => ({ watch: { call, filter } }));
  }

  close(): Promise<void> {
    this.#handle("close");
    return this.#closed;
  }

  #start(options: Options, event: (call: number) => Json): Promise<Json> {
    return new Promise((resolve, reject) => {
      const call = ++this.#lastCall;
      options.signal?.throwIfAborted();
      options.signal?.addEventListener("abort", () => this.#handle({ cancel: call }));
      this.#calls.set(call, { ...options, resolve, reject });
      this.#handle(event(call));
    });
  }

  /** Growing the memory detaches every view of it, so each use makes a new one. */
  #buffer(size: number): Uint8Array {
    const start = this.#core.mcp_buffer(size);
    return new Uint8Array(this.#core.memory.buffer, start, size);
  }

  #handle(event: Json | string, bytes: Uint8Array = new Uint8Array()): void {
    const json = new TextEncoder().encode(JSON.stringify(event));
    const buffer = this.#buffer(json.length + bytes.length);
    buffer.set(json);
    buffer.set(bytes, json.length);
    if (!this.#core.mcp_handle(performance.now(), json.length)) {
      throw new TypeError(`not an event: ${JSON.stringify(event)}`);
    }
    for (let size = this.#core.mcp_poll_action(); size; size = this.#core.mcp_poll_action()) {
      this.#perform(JSON.parse(new TextDecoder().decode(this.#buffer(size))));
    }
    clearTimeout(this.#timer);
    const wait = Math.max(0, this.#core.mcp_poll_timeout() - performance.now());
    if (wait < Infinity) this.#timer = setTimeout(() => this.#handle("tick"), wait);
  }

  #perform(action: Action): void {
    if (action.kind === "http") void this.#fetch(action);
    else if (action.kind === "abort") this.#exchanges.get(action.exchange)?.abort();
    else if (action.kind === "closed") this.#onClosed();
    else if (action.kind === "news") {
      this.#calls.get(action.call)?.onNews?.(action.news);
      this.#handle({ next: action.call });
    } else {
      const call = this.#calls.get(action.call);
      this.#calls.delete(action.call);
      if (action.kind === "result") call?.resolve(action.result);
      else call?.reject(new Error(action.error));
    }
  }

  async #fetch({ exchange, target, method, headers, body }: Http): Promise<void> {
    const controller = new AbortController();
    this.#exchanges.set(exchange, controller);
    try {
      const init = { method, headers, body, signal: controller.signal };
      const response = await fetch(new URL(target ?? "", this.#url), {
        ...init,
        redirect: "manual",
      });
      this.#handle({ head: { exchange, status: response.status, headers: [...response.headers] } });
      for await (const bytes of response.body ?? []) this.#handle({ body: exchange }, bytes);
      this.#handle({ end: exchange });
    } catch (error) {
      this.#handle({ failed: { exchange, error: String((error as Error).cause ?? error) } });
    } finally {
      this.#exchanges.delete(exchange);
    }
  }
}
