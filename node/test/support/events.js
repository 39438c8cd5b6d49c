/** A POST as SvelteKit gives it to a hook. */
export function eventFor(path, { id = path, headers, ...more } = {}) {
  const url = new URL(`http://bff${path}`);
  const request = new Request(url, { method: 'POST', headers });
  const getClientAddress = () => '203.0.113.7';
  const cookies = { parse() {} };
  return {
    url,
    request,
    cookies,
    route: { id },
    params: {},
    locals: {},
    getClientAddress,
    ...more,
  };
}
