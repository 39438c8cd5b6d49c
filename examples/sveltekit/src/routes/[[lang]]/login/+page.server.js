import { fail } from '@sveltejs/kit';
import { BACKEND_URL } from '../../../backend.server.js';
import { succeeded } from '../../../hooks.server.js';

/** @satisfies {import('./$types').Actions} */
export const actions = {
  // The hook has already counted this attempt. The event's `fetch` adds the proof, and
  // carries the cookie by which the backend knows this browser.
  async default(event) {
    const { request, params, fetch } = event;
    const form = await request.formData();
    const french = params.lang === 'fr';
    const response = await fetch(`${BACKEND_URL}/auth/login`, {
      method: 'POST',
      headers: { 'content-type': 'application/json', 'accept-language': french ? 'fr' : 'en' },
      body: JSON.stringify({ email: form.get('email'), password: form.get('password') }),
    });

    if (response.ok) {
      await succeeded(event);
      return { message: french ? 'Bienvenue.' : 'Welcome.' };
    }
    if (response.status === 429) {
      const { message } = await response.json();
      return fail(429, { message: String(message) });
    }
    if (response.status === 401) {
      const message = french ? 'Courriel ou mot de passe incorrect.' : 'Wrong email or password.';
      return fail(401, { message });
    }
    return fail(502, { message: french ? 'La connexion a échoué.' : 'Signing in failed.' });
  },
};
