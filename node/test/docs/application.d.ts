// What the manual's examples take from the application around them.

declare namespace App {
  interface Locals {
    user?: { id: string };
  }
}

declare module '*/session.js' {
  export const authenticate: import('@sveltejs/kit/hooks').Handle;
}
