// The paths that a request goes by. It pays the budgets of them all, so no spelling is cheaper.

import type { RequestEvent } from '@sveltejs/kit';

const GROUP = /^\([^)]+\)$/;
/** `[[optional]]`, `[required]` or `[...rest]`, each with any `=matcher`; or `[x+2e]`, `[u+e9]`. */
const BRACKETS = /\[(\[)?(\.\.\.)?([\w-]+)(?:=[\w-]+)?\]\]?|\[[ux]\+([\da-f-]+)\]/gi;

/** The path as sent, then its other names. */
export function pathsOf(event: RequestEvent): [string, ...string[]] {
  const sent = new URL(event.request.url);
  // Here `url`, `route` and `params` are whatever the client put in a header.
  if (event.isRemoteRequest) return [sent.pathname];

  const { id } = event.route;
  const pages = [event.url.pathname, ...(id === null ? [] : routePaths(id, event.params))];
  const action = event.request.method === 'POST' ? actionOf(sent) : undefined;
  const actions = action ? pages.map((page) => `${page.replace(/\/$/, '')}/${action}`) : [];
  return [event.url.pathname, ...new Set([...pages.slice(1), ...actions])];
}

/**
 * The paths of the route that SvelteKit chose, after `reroute` and without the base path: with
 * and without each optional parameter.
 */
function routePaths(id: string, params: Partial<Record<string, string>>): string[] {
  let paths = [''];
  for (const segment of id.split('/')) {
    if (GROUP.test(segment)) continue;
    const spellings = new Set([fill(segment, params, true), fill(segment, params, false)]);
    paths = paths.flatMap((path) =>
      [...spellings].map((text) => (text ? `${path}/${text}` : path)),
    );
  }
  return paths.map((path) => path || '/');
}

function fill(segment: string, params: Partial<Record<string, string>>, all: boolean): string {
  return segment.replace(
    BRACKETS,
    (_: string, optional?: string, rest?: string, name: string = '', code?: string) => {
      if (code) {
        const points = code.split('-').map((point) => parseInt(point, 16));
        return encodeURIComponent(String.fromCodePoint(...points));
      }
      const value = optional && !all ? '' : encodeURIComponent(params[name] ?? '');
      return rest ? value.replaceAll('%2F', '/') : value;
    },
  );
}

/** As SvelteKit finds it: the first query key that starts with a slash, once decoded. */
function actionOf(url: URL): string | undefined {
  const key = [...url.searchParams.keys()].find((name) => name.startsWith('/'));
  return key && encodeURIComponent(key.slice(1));
}
