import type * as native from './native.js';
import { checkOptions } from './options.js';

/** By language tag. English and French keep any sentence left out; other languages need both. */
export type Messages = Record<
  string,
  {
    /** For a 429. `{wait}` becomes "15 minutes" in English and French, and elsewhere "15 min". */
    rate_limited?: string;
    /** For a 503. */
    unavailable?: string;
  }
>;

/** @internal */
export function sentencesOf(messages: Messages): native.Sentences[] {
  return Object.entries(messages).map(([tag, own]) => {
    checkOptions(own, { rate_limited: 'string', unavailable: 'string' });
    return { tag, rateLimited: own.rate_limited, unavailable: own.unavailable };
  });
}
