export default {
  // An addon cannot be bundled, and one copy of the package means one set of counters.
  serverExternalPackages: ['harmony-visitor'],
  redirects: () => [{ source: '/', destination: '/en/login', permanent: false }],
};
