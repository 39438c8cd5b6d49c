'use server';

import { admit } from '../../../lib/harmony.js';
import { WORDS } from '../words.js';

export async function login(_previous, form) {
  const language = form.get('lang') === 'fr' ? 'fr' : 'en';
  const visit = await admit('login', { language });
  if (visit.refused) return visit.refused;

  // This adds the proof, and carries the cookie by which the backend knows this browser.
  const answer = await visit.fetch('/auth/login', {
    method: 'POST',
    headers: { 'content-type': 'application/json', 'accept-language': language },
    body: JSON.stringify({ email: form.get('email'), password: form.get('password') }),
  });

  const words = WORDS[language];
  if (answer.ok) {
    await visit.succeeded();
    return { message: words.welcome };
  }
  if (answer.status === 429) return { message: String((await answer.json()).message) };
  return { message: answer.status === 401 ? words.wrong : words.failed };
}
