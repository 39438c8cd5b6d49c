use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use axum::Router;
use axum::routing::post;
use harmony_verifier::testing::{TestBff, request_from};
use harmony_verifier::{HEADER, VerifyLayer, Visitor};

use crate::layer::call;
use crate::{A, BFF, Rig, login};

const ATTACKER: &str = "198.51.100.9";

/// The warnings that `action` causes, on its own thread or on the log's.
fn warnings(action: impl FnOnce()) -> Vec<String> {
    let subscriber =
        || tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::WARN);
    // Otherwise a test without a subscriber could switch a warning off for all.
    let _ = subscriber().with_writer(io::sink).try_init();
    let (reader, writer) = io::pipe().unwrap();
    let logged = thread::spawn(|| io::read_to_string(reader).unwrap());
    tracing::subscriber::with_default(subscriber().with_writer(Arc::new(writer)).finish(), action);
    logged.join().unwrap().lines().map(Into::into).collect()
}

#[test]
fn each_misconfiguration_gives_one_warning_that_names_it() {
    let rig = Rig::new();
    let stranger = TestBff::new(rig.time.clock());
    let wrong_key =
        format!("key {} is not among {}", stranger.keys().ids()[0], rig.bff.keys().ids()[0]);
    let cases: [(&dyn Fn() -> _, &str); 3] = [
        (&|| stranger.valid(A, "POST", "/login"), &wrong_key),
        (
            &|| rig.bff.valid(A, "POST", "/api/login"),
            "signed for POST /api/login, received POST /login",
        ),
        (&|| rig.bff.skewed(A, "POST", "/login", 9_000), "signer's clock is 9 s ahead"),
    ];
    for _minute in 0..2 {
        for (proof, cause) in cases {
            let logged = warnings(|| {
                (0..20).for_each(|_| drop(rig.verify(login(BFF).header(HEADER, proof()))))
            });
            assert!(
                matches!(&logged[..], [one] if one.contains(cause) && one.contains("Cure: ")),
                "{logged:?}"
            );
        }
        rig.time.advance(Duration::from_secs(60));
    }
}

#[test]
fn a_flood_neither_fills_the_log_nor_hides_a_wrong_key() {
    for (flooder, repeats, most) in [(ATTACKER, 1, 4), (ATTACKER, 5, 7), (BFF, 1, 4)] {
        let rig = Rig::new();
        let (misconfigured, real) = (TestBff::new(rig.time.clock()), rig.proof());
        let known = rig.bff.keys().ids()[0].to_string();
        let logged = warnings(|| {
            for round in 0..600 {
                let unknown =
                    real.to_str().unwrap().replace(&known, &format!("{:08x}", round / repeats));
                rig.verify(login(flooder).header(HEADER, unknown));
                rig.verify(login(flooder).header(HEADER, rig.bff.forged(A, "POST", "/login")));
                rig.verify(login(flooder).header(HEADER, "junk"));
                if round % 100 == 99 {
                    rig.verify(login(BFF).header(HEADER, misconfigured.valid(A, "POST", "/login")));
                }
            }
        });
        let id = misconfigured.keys().ids()[0].to_string();
        assert_eq!(logged.iter().filter(|line| line.contains(&id)).count(), 1, "{logged:#?}");
        assert_eq!(logged.len(), most, "{logged:#?}");
    }
}

#[test]
fn a_missing_proof_matters_only_where_a_budget_is_charged() {
    let rig = Rig::new();
    assert!(warnings(|| drop(rig.verify(request_from(BFF, "GET", "/health")))).is_empty());
    assert_eq!(
        warnings(|| drop(rig.verify(request_from(BFF, "GET", "/health").header(HEADER, "")))).len(),
        1
    );
    assert_eq!(warnings(|| drop(rig.verify(login(BFF)))).len(), 1);
}

#[test]
fn having_no_key_is_one_warning_in_all() {
    let rig = Rig::new();
    let logged = warnings(|| {
        for _ in 0..3 {
            rig.bff.keys().replace("").unwrap();
            rig.verify(login(A));
        }
    });
    assert!(matches!(&logged[..], [one] if one.contains("no key is configured")), "{logged:?}");
}

#[test]
fn a_forgotten_proxy_earns_one_warning_and_a_bff_with_a_good_proof_none() {
    let rig = Rig::new();
    let of_proxies = |request: &dyn Fn() -> http::request::Builder| {
        let logged = warnings(|| (0..3).for_each(|_| drop(rig.verify(request()))));
        logged.iter().filter(|line| line.contains("add it to address.trusted_proxies")).count()
    };
    let forwarding = |peer| login(peer).header("x-forwarded-for", A);
    assert_eq!(of_proxies(&|| forwarding(BFF).header(HEADER, rig.proof())), 0);
    assert_eq!(of_proxies(&|| forwarding(ATTACKER)), 0);
    assert_eq!(of_proxies(&|| login("172.18.0.5")), 0);
    assert_eq!(of_proxies(&|| forwarding("172.18.0.5")), 1);
}

/// The warnings of one request to an application with a budget attached to `/export`, another
/// charged by the handler of `/own`, and none for `/free`.
fn through_a_layer(rig: &Rig, path: &str, is_signed: bool) -> Vec<String> {
    let (verify, export) =
        (VerifyLayer::from(rig.verifier.clone()), rig.verifier.limiter().budget("export").unwrap());
    let own = async move |visitor: Visitor| export.charge(visitor.address()).await.map(drop);
    let app = Router::new()
        .route("/export", post(async || ()).route_layer(verify.for_budget("export").unwrap()))
        .route("/own", post(own))
        .route("/free", post(async |_: Visitor| ()))
        .layer(verify);
    let mut request = request_from("172.18.0.5", "POST", path);
    if is_signed {
        request = request.header(HEADER, rig.bff.valid(A, "POST", path));
    }
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    warnings(|| drop(runtime.block_on(call(&app, request))))
}

#[test]
fn a_missing_proof_is_reported_wherever_the_caller_is_charged() {
    for (path, count) in [("/export", 1), ("/own", 1), ("/free", 0)] {
        let logged = through_a_layer(&Rig::new(), path, false);
        assert!(logged.len() == count, "{path}: {logged:?}");
        assert!(logged.iter().all(|line| line.contains("carries no proof")), "{logged:?}");
    }
}

#[test]
fn a_good_proof_for_a_route_without_a_budget_earns_one_warning() {
    let rig = Rig::new();
    assert!(through_a_layer(&rig, "/export", true).is_empty());
    let logged = through_a_layer(&rig, "/free", true);
    assert!(
        matches!(&logged[..], [one] if one.contains("POST /free, which no budget")),
        "{logged:?}"
    );

    let moved = || {
        let proof = rig.bff.valid(A, "POST", "/v2/login");
        warnings(|| drop(rig.verify(request_from(BFF, "POST", "/v2/login").header(HEADER, proof))))
    };
    assert!(moved().is_empty(), "one route a minute");
    rig.time.advance(Duration::from_secs(60));
    assert!(through_a_layer(&rig, "/free", true).is_empty());
    assert_eq!(moved().len(), 1);
}

#[test]
fn set_up_mistakes_name_their_cure_in_the_log_and_not_to_the_visitor() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let admitted = post(async |_: harmony_verifier::Admitted| ());
    let app = Router::new().route("/login", post(async |_: Visitor| ())).route("/free", admitted);
    let layered = app.clone().layer(VerifyLayer::from(Rig::new().verifier));
    for (app, path, status, cure) in [
        (&app, "/login", 500, "add VerifyLayer"),
        (&layered, "/login", 503, "into_make_service_with_connect_info"),
        (&layered, "/free", 500, "list this route in a budget"),
    ] {
        let logged = warnings(|| {
            let answer = runtime.block_on(call(app, http::Request::post(path)));
            assert!(answer.0 == status && !answer.1.contains(cure), "{answer:?}");
        });
        assert!(logged.iter().any(|line| line.contains(cure)), "{logged:?}");
    }
}
