// Runs in workerd. It makes the call or signs the vector that a test describes, and reports.

import { Admission, Backend, Keys } from 'harmony-visitor/portable';
import { signVector } from './sign-vector.js';

export default {
  async fetch(request, env) {
    const { vector, options, path, init } = await request.json();
    if (vector) return Response.json(await signVector(vector));
    const keys = await Keys.parse(env.HARMONY_BFF_VISITOR_KEY);
    const backend = new Backend({ attest: ['POST /{*rest}'], keys, ...options });
    try {
      const admission = Admission.vouchedForByOwnLimiter('203.0.113.7');
      const answer = await backend.fetch(path, admission, { method: 'POST', ...init });
      return Response.json({ status: answer.status });
    } catch ({ name }) {
      return Response.json({ thrown: name });
    }
  },
};
