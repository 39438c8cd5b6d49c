type Kind = 'string' | 'number' | 'boolean' | 'function' | 'object';

/**
 * @internal Throws unless every option is one of `known` and has its type: a misspelt setting
 * must not pass for its default. Values may be secret, so none is quoted.
 */
export function checkOptions<Options extends object>(
  options: Options,
  known: Record<keyof Options, Kind | Kind[]>,
): void {
  if (typeof options !== 'object' || options === null) {
    throw new TypeError('the options must be an object');
  }
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(known, name)) {
      throw new TypeError(`unknown option \`${name}\`: use ${Object.keys(known).join(', ')}`);
    }
    const kinds: string[] = [known[name as keyof Options]].flat();
    if (value !== undefined && !kinds.includes(typeof value)) {
      throw new TypeError(`\`${name}\` must be of type ${kinds.join(' or ')}, not ${typeof value}`);
    }
  }
}

/** @internal For the items of a list: the addon checks only that it is one, and quotes a bad item. */
export function isText(value: unknown): value is string {
  return typeof value === 'string';
}
