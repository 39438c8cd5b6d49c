'use client';

import { use, useActionState } from 'react';
import { WORDS } from '../words.js';
import { login } from './actions.js';

export default function Login({ params }) {
  const { lang } = use(params);
  const words = WORDS[lang];
  const [result, action] = useActionState(login, undefined);
  return (
    <form action={action}>
      <title>{words.title}</title>
      <h1>{words.title}</h1>
      <input name="lang" type="hidden" value={lang} />
      <label>
        {words.email} <input name="email" type="email" autoComplete="username" required />
      </label>
      <label>
        {words.password}
        <input name="password" type="password" autoComplete="current-password" required />
      </label>
      <button type="submit">{words.title}</button>
      {result && <p role="alert">{result.message}</p>}
    </form>
  );
}
