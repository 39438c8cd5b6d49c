export const reroute = ({ url }) => (url.pathname === '/fr/connexion' ? '/fr/login' : undefined);
