// No budget names this route, but it reaches one that has one.
export { POST } from '../../book/+server.js';

export function GET({ request }) {
  return Response.json([...request.headers.keys()]);
}
