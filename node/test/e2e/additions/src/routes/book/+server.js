export async function POST({ request, fetch }) {
  return fetch('/api/contact-requests', { method: 'POST', body: await request.text() });
}
