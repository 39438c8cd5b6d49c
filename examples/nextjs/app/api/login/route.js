import { route } from '../../../lib/harmony.js';

// The same login for API clients. It shares the form's counter.
export const POST = route('login', async (request, visit) => {
  const answer = await visit.fetch('/auth/login', {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: await request.text(),
  });
  if (answer.ok) await visit.succeeded();
  const wait = answer.headers.get('retry-after');
  const headers = wait ? { 'retry-after': wait } : undefined;
  return new Response(answer.body, { status: answer.status, headers });
});
