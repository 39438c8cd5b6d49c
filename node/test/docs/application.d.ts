// What the manual's examples take from the application around them.

declare namespace App {
  interface Locals {
    user?: { id: string };
  }
}

declare module '*/session.js' {
  export const authenticate: import('@sveltejs/kit/hooks').Handle;
}

declare module 'next/headers' {
  export function headers(): Promise<Omit<Headers, 'append' | 'set' | 'delete'>>;
  export function cookies(): Promise<{ set(cookie: { name: string; value: string }): unknown }>;
}
