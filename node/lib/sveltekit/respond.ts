// A refusal in the form that each of SvelteKit's clients understands.

import type { RequestEvent } from '@sveltejs/kit';
import { stringify } from 'devalue';
import type { Refusal } from '../refusal.js';
import type { Visit } from './visit.js';

const FORM = /^\s*(application\/x-www-form-urlencoded|multipart\/form-data)/i;

/** The JSON members of an API refusal are always there; envelopes add theirs beside them. */
export function refuse(event: RequestEvent, refusal: Refusal, languages: string): Response {
  const plain = refusal.toResponse(languages);
  const { status, headers } = plain;
  const data = refusal.data(languages);
  const header = (name: string): string => event.request.headers.get(name) ?? '';
  const json = (envelope: object): Response =>
    Response.json({ ...envelope, status, ...data }, { status, headers });

  if (event.isRemoteRequest) return json({ type: 'error', error: data });
  // Browsers put HTML first when they navigate, and no API client does.
  if (/^\s*text\/html/i.test(header('accept'))) {
    headers.set('content-type', 'text/html; charset=utf-8');
    return new Response(page(data.message, headers.get('content-language')), { status, headers });
  }
  const isForm = header('x-sveltekit-action') === 'true' || FORM.test(header('content-type'));
  return isForm ? json({ type: 'failure', data: stringify(data) }) : plain;
}

/** Both values are the core's own words, with nothing of the visitor's in them. */
function page(message: string, language: string | null): string {
  return `<!doctype html>
<html lang="${language}">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${message}</title>
<p role="alert" style="font: 1.25rem system-ui; margin: 20vh 1rem; text-align: center">${message}</p>
</html>
`;
}

/** Adds the visit's counts and device cookie. A refusal keeps its own counts. */
export function complete(response: Response, visit: Visit): Response {
  const fields = response.status === 429 ? [] : visit.fieldsFor(response.headers);
  const add = (target: Response): Response => {
    for (const [name, value] of fields) target.headers.set(name, value);
    visit.device?.addTo(target.headers);
    return target;
  };
  try {
    return add(response);
  } catch {
    // What `fetch` or `Response.redirect` returns has headers that cannot be changed.
    return add(new Response(response.body, response));
  }
}
