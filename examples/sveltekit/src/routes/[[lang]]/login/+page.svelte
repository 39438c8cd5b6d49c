<script>
  import { enhance } from '$app/forms';

  /** @type {import('./$types').PageProps} */
  const { form, params } = $props();

  const WORDS = {
    en: { title: 'Sign in', email: 'Email', password: 'Password' },
    fr: { title: 'Connexion', email: 'Courriel', password: 'Mot de passe' },
  };
  const lang = $derived(params.lang === 'fr' ? 'fr' : 'en');
  const words = $derived(WORDS[lang]);
</script>

<svelte:head><title>{words.title}</title></svelte:head>

<!-- SvelteKit 2 has `enhance` only as an action. -->
<!-- svelte-ignore action_deprecated -->
<form method="POST" {lang} use:enhance>
  <h1>{words.title}</h1>
  <label>{words.email} <input name="email" type="email" autocomplete="username" required /></label>
  <label>
    {words.password}
    <input name="password" type="password" autocomplete="current-password" required />
  </label>
  <button type="submit">{words.title}</button>
  <!-- The hook's refusal arrives here too, as the failure of this action. -->
  {#if form?.message}<p role="alert">{form.message}</p>{/if}
</form>

<style>
  form,
  label {
    display: grid;
    gap: 0.25rem;
  }
  form {
    gap: 1rem;
    max-width: 22rem;
    margin: 3rem auto;
    font-family: system-ui, sans-serif;
  }
  input,
  button {
    padding: 0.5rem;
    font: inherit;
  }
  p {
    margin: 0;
    color: #a3191b;
  }
</style>
