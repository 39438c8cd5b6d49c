//! The backend's whole tower layer. Both sides verify, claim the nonce, charge, hand the
//! address to the handler and add rate-limit headers.

use std::convert::Infallible;
use std::future::ready;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::ConnectInfo;
use futures_util::FutureExt;
use harmony_verifier::{BudgetRule, HEADER, Limiter, Policy, VerifyLayer, Visitor};
use http::{HeaderValue, Request, Response};
use tower::util::MapRequestLayer;
use tower::{Layer, Service, service_fn};
use tower_governor::governor::GovernorConfigBuilder;
use tower_governor::key_extractor::KeyExtractor;
use tower_governor::{GovernorError, GovernorLayer};

use crate::inputs::{ROUTE, ipv4, keys, picks, proofs};
use crate::peers::Hawk;
use crate::report::Row;
use crate::timing::{each, medians};

const BATCH: usize = 8;

/// One attempt every 9 s with a burst of 100, which no address of a run exhausts.
const PERIOD: Duration = Duration::from_secs(9);
const BURST: u32 = 100;

/// The output of a future that has nothing to wait for.
pub(crate) fn now<F: Future>(future: F) -> F::Output {
    future.now_or_never().expect("nothing waits")
}

#[derive(Clone)]
struct AttestedAddress;

impl KeyExtractor for AttestedAddress {
    type Key = IpAddr;

    fn extract<T>(&self, request: &Request<T>) -> Result<IpAddr, GovernorError> {
        request.extensions().get().copied().ok_or(GovernorError::UnableToExtractKey)
    }
}

fn time<B>(
    service: &mut impl Service<Request<Body>, Response = Response<B>>,
    proofs: Vec<HeaderValue>,
) -> f64 {
    let peer = ConnectInfo(SocketAddr::from(([10, 0, 0, 2], 50_000)));
    let request = |proof| {
        let request =
            Request::post(ROUTE).header("host", "api").header("content-type", "application/json");
        request.header(HEADER, proof).extension(peer).body(Body::empty()).unwrap()
    };
    // A few at a time, so that each is in the cache as it would be in a server.
    let batches = proofs.chunks(BATCH).map(|proofs| {
        each(proofs.iter().map(request).collect::<Vec<_>>(), |request| {
            let response = now(service.call(request));
            response.is_ok_and(|response| response.status() == 200 && response.headers().len() > 1)
        })
    });
    batches.sum::<f64>() / (proofs.len() / BATCH) as f64
}

pub(crate) fn rows() -> Vec<Row> {
    let respond = |attested: bool| {
        assert!(attested);
        ready(Ok::<_, Infallible>(Response::new(Body::empty())))
    };
    let limiter = Limiter::new(Policy::new().budget(
        "login",
        BudgetRule::new(1, PERIOD).burst(BURST - 1).routes([format!("POST {ROUTE}")]),
    ));
    let mut ours = VerifyLayer::new(keys(), limiter.unwrap()).layer(service_fn(
        move |request: Request<Body>| {
            respond(matches!(request.extensions().get(), Some(Visitor::Attested { .. })))
        },
    ));

    let hawk = Arc::new(Hawk::new());
    let verify = MapRequestLayer::new(|mut request: Request<Body>| {
        let proof = request.headers_mut().remove(HEADER);
        if let Some(address) = proof
            .and_then(|proof| hawk.verify(&proof, request.method().as_str(), request.uri().path()))
        {
            request.extensions_mut().insert(address);
        }
        request
    });
    let mut governor = GovernorConfigBuilder::default().key_extractor(AttestedAddress);
    let governor = governor.period(PERIOD).burst_size(BURST).use_headers().finish().unwrap();
    let handler = service_fn(move |request: Request<Body>| {
        respond(request.extensions().get::<IpAddr>().is_some())
    });
    let mut peer = verify.layer(GovernorLayer::new(governor).layer(handler));

    let all = ipv4(10_000);
    let [ours, peer] = medians(
        301,
        [&mut || time(&mut ours, proofs(&picks(&all, 1_000), ROUTE)), &mut || {
            time(&mut peer, hawk.proofs(&picks(&all, 1_000)))
        }],
    );
    vec![Row::time("backend_layer", ours, peer, "hawk + lru + tower_governor").target(2.5)]
}
