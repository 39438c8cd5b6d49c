export const WORDS = {
  en: {
    title: 'Sign in',
    email: 'Email',
    password: 'Password',
    welcome: 'Welcome.',
    wrong: 'Wrong email or password.',
    failed: 'Signing in failed.',
  },
  fr: {
    title: 'Connexion',
    email: 'Courriel',
    password: 'Mot de passe',
    welcome: 'Bienvenue.',
    wrong: 'Courriel ou mot de passe incorrect.',
    failed: 'La connexion a échoué.',
  },
};
