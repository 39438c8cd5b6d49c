//! The public API of `harmony-verifier`, in memory and on a manual clock.

mod charging;
mod layer;
mod replay;
mod restart;
mod warnings;

use harmony_verifier::testing::{ManualClock, TestBff, request_from};
use harmony_verifier::{HEADER, Limiter, Policy, Verifier, VerifierBuilder, Visitor};
use http::HeaderValue;
use http::request::Builder;

const BFF: &str = "10.0.0.2";
const A: &str = "203.0.113.7";
const POLICY: &str = "
    address = { header = 'x-real-ip', trusted_proxies = ['10.0.0.1', 'unix'], exempt = ['10.0.0.0/24'] }
    budgets.login = { limit = 2, per = '15m', routes = ['POST /login', 'POST /api/login'], account_multiplier = 2 }
    budgets.export = { limit = 1, per = '15m' }
";

struct Rig {
    time: ManualClock,
    bff: TestBff,
    verifier: Verifier,
}

impl Rig {
    fn new() -> Self {
        Self::with(|builder| builder)
    }

    fn with(configure: impl FnOnce(VerifierBuilder) -> VerifierBuilder) -> Self {
        let time = ManualClock::new();
        let bff = TestBff::new(time.clock());
        let limiter = Limiter::builder(Policy::from_toml(POLICY).unwrap()).clock(time.clock());
        let verifier = configure(Verifier::builder(bff.keys(), limiter.build().unwrap())).build();
        Self { time, bff, verifier }
    }

    fn proof(&self) -> HeaderValue {
        self.bff.valid(A, "POST", "/login")
    }

    /// The reason's code, or "attested".
    fn attest(&self, proof: &HeaderValue) -> &'static str {
        self.verifier
            .attest_local([proof], "POST", "/login")
            .map_or_else(|r| r.code(), |_| "attested")
    }

    /// Who was charged and why, then any refusal.
    fn verify(&self, request: Builder) -> String {
        let (mut request, ()) = request.body(()).unwrap().into_parts();
        let verdict = self.verifier.verify_local(&mut request);
        assert!(!request.headers.contains_key(HEADER));
        let refusal = verdict.admission.err().map(|refusal| format!(": {}", refusal.code()));
        verdict.visitor.as_ref().map_or("nobody".into(), describe) + &refusal.unwrap_or_default()
    }
}

fn describe(visitor: &Visitor) -> String {
    format!("{} {}", visitor.address(), visitor.reason().map_or("attested", |reason| reason.code()))
}

fn login(peer: &str) -> Builder {
    request_from(peer, "POST", "/login")
}
