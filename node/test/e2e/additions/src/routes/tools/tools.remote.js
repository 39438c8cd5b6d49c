import { error } from '@sveltejs/kit';
import { command, form, getRequestEvent } from '$app/server';
import { BACKEND_URL } from '../../backend.server.js';
import { limit } from '../../hooks.server.js';

export const probe = command(async () => {
  const event = getRequestEvent();
  const refused = await limit(event, 'tools');
  if (refused) error(refused.status, refused.message);

  const headers = { 'content-type': 'application/json' };
  const body = JSON.stringify({ email: 'remote@example.org' });
  return (await event.fetch(`${BACKEND_URL}/auth/login`, { method: 'POST', headers, body })).status;
});

export const note = form(() => 'noted');
