// Cases that every sender is held to, in whatever runtime.

import { HEADER } from 'harmony-visitor/portable';

/** Paths as given, and in normal form. */
export const RESPELLINGS = [
  ['/u/auth0|123', '/u/auth0%7C123'],
  ['/u/a^b[0]', '/u/a%5Eb%5B0%5D'],
  ['/u/a%7Eb', '/u/a~b'],
  ['/u/caf%c3%a9', '/u/caf%C3%A9'],
  ['/u/100%', '/u/100%25'],
  ['//%75//x/%2e%2E/a/', '/u/a/'],
];

/** Of these, only `accept-language` may reach the backend. */
export const VISITORS_HEADERS = {
  connection: `${HEADER} , \xe9,X-Hop`,
  'x-hop': '1',
  host: 'www.example.org',
  'content-length': '2',
  'transfer-encoding': 'chunked',
  'keep-alive': 'timeout=5',
  'proxy-connection': 'keep-alive',
  'proxy-authorization': 'Basic YTpi',
  te: 'trailers',
  trailer: 'x-sum',
  upgrade: 'h2c',
  expect: '100-continue',
  'accept-language': 'fr',
};
