/** A mistake in a policy, a key or an option. The message names it and never quotes a secret. */
export class ConfigError extends Error {
  override readonly name = 'ConfigError';
}

/** @internal Runs `setUp`, and says what was being set up if it throws. */
export function configure<T>(what: string, setUp: () => T): T {
  try {
    return setUp();
  } catch (cause) {
    const problem = cause instanceof Error ? cause.message : String(cause);
    throw new ConfigError(`${what}: ${problem}`, { cause });
  }
}
