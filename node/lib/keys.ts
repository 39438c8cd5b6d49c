import { configure } from './config-error.js';
import type * as native from './native.js';
import { addon } from './native.js';

const LOADING = 'cannot load the keys';

/** The keys in force. The first signs; all verify. JavaScript cannot read them back. */
export class Keys {
  /** @internal */
  readonly native: native.Keys;

  private constructor(load: () => native.Keys) {
    this.native = configure(LOADING, load);
  }

  /**
   * Reads `HARMONY_BFF_VISITOR_KEY`, or follows the file that `HARMONY_BFF_VISITOR_KEY_FILE`
   * names. With neither, warns and holds no key.
   */
  static fromEnv(): Keys {
    return new Keys(() => addon.Keys.fromEnv());
  }

  /**
   * Reads a key file and follows it: other keys take effect within 2 s. A file that stays empty
   * or missing for 30 s revokes every key.
   */
  static fromFile(path: string): Keys {
    return new Keys(() => addon.Keys.fromFile(path));
  }

  /** Reads keys of 64 hex digits, separated by commas. Blank text is no key. */
  static parse(text: string): Keys {
    return new Keys(() => addon.Keys.parse(text));
  }

  /** Throws a `ConfigError` if there is no key, for production: `Keys.fromEnv().required()`. */
  required(): this {
    configure(LOADING, () => this.native.require());
    return this;
  }

  /** Puts other keys in force, as from a secret manager. After an error the old ones stay. */
  replace(text: string): void {
    configure(LOADING, () => this.native.replace(text));
  }

  /** The id of each key, the signing key first. Safe to log. */
  get ids(): string[] {
    return this.native.ids();
  }
}

/** @internal Text in place of `Keys` must be an error, not a reason to read the environment. */
export function nativeKeys(keys: Keys = Keys.fromEnv()): native.Keys {
  return configure(LOADING, () => {
    if (keys instanceof Keys) return keys.native;
    throw new TypeError('`keys` takes Keys, such as Keys.parse(text)');
  });
}
