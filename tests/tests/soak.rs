//! Honest, forged, replayed and oversized requests, mixed, through a BFF and a backend on
//! loopback. Every verdict is known in advance, and the heap must stay flat. Alone in its
//! file, since the allocator is global.
//!
//! `HARMONY_SOAK_ROUNDS` makes it longer. A round is 64 requests and a second of the clock.

use std::alloc::System;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::routing::post;
use cap::Cap;
use futures_util::future::join_all;
use harmony_signer::{AdmitLayer, Admitted, Backend, Destination, Signer};
use harmony_tests::{client, client_from, serve};
use harmony_verifier::testing::{ManualClock, TestBff, request_from};
use harmony_verifier::{HEADER, Limiter, Policy, Verifier, VerifyLayer, Visitor};
use reqwest::{Client, RequestBuilder};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, 128 << 20);

const BUDGET: &str =
    "budgets.login = { limit = 2, per = '1s', routes = ['POST /login'], capacity = 1000 }";
const PROXY: &str = "address = { header = 'cf-connecting-ip', trusted_proxies = ['127.0.0.1'] }";

async fn start(time: &ManualClock, signer: &TestBff) -> (SocketAddr, SocketAddr, Verifier) {
    let limiter = |policy: &str| {
        Limiter::builder(Policy::from_toml(policy).unwrap()).clock(time.clock()).build().unwrap()
    };
    let verifier = Verifier::builder(signer.keys(), limiter(BUDGET))
        .replay_capacity(512.try_into().unwrap())
        .build();
    let describe = async |visitor: Visitor| {
        format!(
            "{} {}",
            visitor.address(),
            visitor.reason().map_or("attested", |reason| reason.code())
        )
    };
    let backend = serve(
        Router::new().route("/login", post(describe)).layer(VerifyLayer::from(verifier.clone())),
    )
    .await;

    let destination =
        Destination::new(&format!("http://{backend}")).unwrap().attest(["POST /login"]).unwrap();
    let client = Backend::with(
        destination,
        Signer::new(signer.keys()).clock(time.clock()),
        Client::builder(),
    );
    let relay = async |visitor: Admitted, backend: State<Backend>| {
        backend.post("/login", &visitor).relay().await
    };
    let bff = Router::new().route("/login", post(relay)).with_state(client.unwrap());
    (
        serve(bff.layer(AdmitLayer::new(limiter(&format!("{BUDGET}\n{PROXY}"))))).await,
        backend,
        verifier,
    )
}

/// Sends `request` three times: two must be served as `expected`, and the third refused.
async fn thrice(request: RequestBuilder, expected: String) {
    for attempt in 0..3 {
        let response = request.try_clone().unwrap().send().await.unwrap();
        let (status, body) = (response.status().as_u16(), response.text().await.unwrap());
        assert!(
            if attempt < 2 { (status, &body) == (200, &expected) } else { status == 429 },
            "{expected}: {status} {body}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn mixed_traffic_gets_right_verdicts_in_flat_memory() {
    let rounds: u32 =
        std::env::var("HARMONY_SOAK_ROUNDS").map_or(300, |rounds| rounds.parse().unwrap()).max(16);
    let time = ManualClock::new();
    let (signer, stranger) = (TestBff::new(time.clock()), TestBff::new(time.clock()));
    let (bff, backend, verifier) = start(&time, &signer).await;
    let (proxy, attackers) =
        (client(), [2, 3, 4, 5, 6].map(|n| client_from(&format!("127.0.0.{n}"))));
    let (oversized, mut heap) = ("v1 ".repeat(10_000), Vec::with_capacity(rounds as usize));

    for round in 0..rounds {
        time.advance(Duration::from_secs(1));
        let to_backend = |client: &Client, proof| {
            client.post(format!("http://{backend}/login")).header(HEADER, proof)
        };
        let spent = signer.valid("192.0.2.1", "POST", "/login");
        let first_use = to_backend(&proxy, spent.clone()).send().await.unwrap();
        assert_eq!(first_use.text().await.unwrap(), "192.0.2.1 attested");

        let honest = (0..16).map(|n| {
            let visitor = Ipv4Addr::from_bits(0x0b00_0000 + round * 16 + n).to_string();
            let request =
                proxy.post(format!("http://{bff}/login")).header("cf-connecting-ip", &visitor);
            // Some bring a huge proof of their own, which must go no further.
            let request = if n == 0 { request.header(HEADER, &oversized) } else { request };
            thrice(request, format!("{visitor} attested"))
        });
        let bad_proofs = [
            (signer.forged("192.0.2.1", "POST", "/login"), "bad_signature"),
            (spent, "replayed"),
            (oversized.parse().unwrap(), "malformed"),
            (signer.expired("192.0.2.1", "POST", "/login"), "expired"),
            (stranger.valid("192.0.2.1", "POST", "/login"), "unknown_key"),
        ];
        let hostile =
            (2..).zip(&attackers).zip(bad_proofs).map(|((n, client), (proof, reason))| {
                thrice(to_backend(client, proof), format!("127.0.0.{n} {reason}"))
            });
        join_all(honest.chain(hostile)).await;
        // More visitors than the sockets have time for, so that keeping them would take
        // megabytes and stand out from the noise of connection buffers.
        for n in 0..150 {
            let visitor = Ipv4Addr::from_bits(0x4000_0000 + round * 150 + n).to_string();
            let request = request_from("127.0.0.1", "POST", "/login")
                .header(HEADER, signer.valid(&visitor, "POST", "/login"));
            let verdict = verifier.verify_local(&mut request.body(()).unwrap().into_parts().0);
            assert!(verdict.admission.is_ok() && verdict.visitor.unwrap().reason().is_none());
        }
        heap.push(HEAP.allocated());
    }

    // Connection buffers grow for a while, so the first half is the warm-up.
    let quarters: Vec<_> =
        heap.chunks(heap.len().div_ceil(4)).map(|part| *part.iter().max().unwrap()).collect();
    println!("{rounds} rounds; peak heap in each quarter: {quarters:?}");
    assert!(quarters[3] < quarters[1] + (1 << 20), "{quarters:?}");
}
