/** Hands out addresses of `FIRST.0.0.0/8`, one for each owner, and does not soon reuse a released one. */
export class AddressPool {
  readonly #firstByte: number;
  readonly #byOwner = new Map<string, string>();
  readonly #taken = new Set<string>();
  #last = 0;

  constructor(firstByte: number) {
    this.#firstByte = firstByte;
  }

  addressOf(owner: string): string {
    let address = this.#byOwner.get(owner);
    if (address) return address;
    do {
      this.#last = (this.#last % 0xfffffe) + 1;
      address = [this.#firstByte, this.#last >> 16, (this.#last >> 8) & 255, this.#last & 255].join(".");
    } while (this.#taken.has(address));
    this.record(owner, address);
    return address;
  }

  /** Notes an address that was given out before a restart. */
  record(owner: string, address: string): void {
    this.#byOwner.set(owner, address);
    this.#taken.add(address);
  }

  release(owner: string): void {
    this.#taken.delete(this.#byOwner.get(owner) ?? "");
    this.#byOwner.delete(owner);
  }
}
