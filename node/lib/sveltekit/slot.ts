/** The part of `WeakMap` that the hooks use. */
export interface Slot<Value> {
  get(owner: object): Value | undefined;
  set(owner: object, value: Value): void;
}

/** A subclass adds its private fields to whatever this constructor returns. */
class Existing {
  constructor(owner: object) {
    // biome-ignore lint/correctness/noConstructorReturn: that is its purpose.
    return owner;
  }
}

/**
 * Keeps a value on someone else's object, in a private field that nothing else can see or copy. In
 * a `WeakMap`, a value that refers to its key outlives V8's young collections, and a whole request
 * with it: that was the hooks' largest cost.
 */
export function slot<Value>(): Slot<Value> {
  // Engines may refuse to add a field to a frozen object.
  const frozen = new WeakMap<object, Value>();
  return class Field extends Existing {
    #value: Value | undefined;

    static get(owner: object): Value | undefined {
      return Object(owner) === owner && #value in owner ? owner.#value : frozen.get(owner);
    }

    static set(owner: object, value: Value): void {
      if (#value in owner) owner.#value = value;
      else if (Object.isExtensible(owner)) new Field(owner).#value = value;
      else frozen.set(owner, value);
    }
  };
}
