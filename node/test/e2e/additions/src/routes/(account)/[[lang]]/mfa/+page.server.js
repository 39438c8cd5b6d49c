export const actions = { verify: () => ({ ran: 'verify' }), resend: () => ({ ran: 'resend' }) };
