//! The files in `examples/proxies`, in the real Traefik, Caddy and nginx.

mod nginx;
mod respellings;
pub(crate) mod site;

use harmony_proof::HEADER;
use harmony_tests::client_from;
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use self::site::{LOAD_BALANCER, Proxy, Site, seen};
use crate::service::{A, B, KEY, OTHER_KEY, Service, proof, status};
use crate::wire::raw_status;

const LOGIN: &str = "/auth/login";
const LOGIN_LIMIT: usize = 8;

macro_rules! through_each_proxy {
    ($($scenario:ident),* $(,)?) => {$(
        mod $scenario {
            #[tokio::test]
            #[ignore = "needs traefik: run scripts/test"]
            async fn traefik() {
                super::$scenario(super::Proxy::Traefik).await;
            }

            #[tokio::test]
            #[ignore = "needs caddy: run scripts/test"]
            async fn caddy() {
                super::$scenario(super::Proxy::Caddy).await;
            }

            #[tokio::test]
            #[ignore = "needs nginx: run scripts/test"]
            async fn nginx() {
                super::$scenario(super::Proxy::Nginx).await;
            }
        }
    )*};
}

through_each_proxy!(
    one_visitor_is_refused_and_another_served,
    bad_proofs_are_limited_as_direct_access,
    no_spoofed_header_changes_address_route_or_verdict,
    no_address_that_a_visitor_claims_is_delivered,
    the_request_that_was_judged_is_the_one_delivered,
    the_edge_role_limits_and_nothing_passes_unjudged,
    a_receipt_reaches_the_application_alone,
    the_visitor_is_told_where_they_stand,
);

async fn one_visitor_is_refused_and_another_served(proxy: Proxy) {
    let site = Site::with_backend_role(proxy).await;
    let login = |visitor| client_from(visitor).post(format!("http://{}/login", site.bff));
    let (a, b) = ("127.0.0.2", "127.0.0.3");

    for _ in 0..LOGIN_LIMIT {
        assert_eq!(seen(login(a)).await, attested(a));
    }
    assert!((800..=900).contains(&wait_after_refusal(login(a)).await));
    assert_eq!(seen(login(b)).await, attested(b));
    assert_eq!(site.application_calls(), LOGIN_LIMIT + 1);
}

async fn bad_proofs_are_limited_as_direct_access(proxy: Proxy) {
    let site = Site::with_backend_role(proxy).await;
    let forger = "127.0.0.4";
    let login = |proof: &str| site.post(forger, LOGIN).header(HEADER, proof);
    let stolen = proof(KEY, A, LOGIN);
    assert_eq!(seen(login(&stolen)).await, attested(A));

    let attempts = || {
        [
            (login(&stolen), "replayed"),
            (login(&proof(KEY, A, LOGIN).replace(A, B)), "bad_signature"),
            (login(&proof(OTHER_KEY, B, LOGIN)), "unknown_key"),
            (login(&proof(KEY, B, LOGIN)).header(HEADER, &stolen), "duplicated"),
        ]
    };
    for (attempt, reason) in attempts().into_iter().chain(attempts()) {
        assert_eq!(seen(attempt).await, direct(forger, reason));
    }
    for (attempt, _) in attempts() {
        wait_after_refusal(attempt).await;
    }
    assert_eq!(seen(login(&proof(KEY, B, LOGIN))).await, attested(B));
}

async fn no_spoofed_header_changes_address_route_or_verdict(proxy: Proxy) {
    let site = Site::with_backend_role(proxy).await;
    // Straight to the proxy, and through a load balancer that passes the visitor's headers on.
    for (peer, visitor) in [("127.0.0.5", "127.0.0.5"), (LOAD_BALANCER, A)] {
        let spoofed = |path: &str| {
            let request = site.post(peer, path).header("x-forwarded-for", format!("{B}, {A}"));
            let lies = [
                ("x-forwarded-method", "GET"),
                ("x-forwarded-uri", "/no-budget"),
                ("x-real-ip", B),
                ("cf-connecting-ip", B),
                ("forwarded", "for=198.51.100.23"),
                ("x-harmony-visitor-address", B),
                ("x-harmony-visitor-address", B),
                ("x-harmony-visitor-source", "attested"),
                ("x-harmony-visitor-reason", "none"),
                ("x-harmony-visitor-receipt", "00"),
                ("x_harmony_visitor_address", B),
                ("x-harmony-visitor_source", "attested"),
                ("x.harmony.visitor.source", "attested"),
                ("connection", "x-forwarded-uri, X-Harmony-Visitor-Address"),
                ("connection", "x-harmony-visitor-source,x-harmony-visitor-reason"),
            ];
            lies.into_iter().fold(request, |request, (name, value)| request.header(name, value))
        };
        assert_eq!(seen(spoofed("/no-budget")).await, direct(visitor, "missing"));
        // Here `serve` gives no reason, so there is none to overwrite the visitor's.
        let signed = spoofed("/no-budget").header(HEADER, proof(KEY, "192.0.2.1", "/no-budget"));
        assert_eq!(seen(signed).await, attested("192.0.2.1"));

        for _ in 0..LOGIN_LIMIT {
            assert_eq!(seen(spoofed(LOGIN)).await, direct(visitor, "missing"));
        }
        wait_after_refusal(spoofed(LOGIN)).await;
    }

    let admitted = site.application_calls();
    for target in ["/auth/login?/x", "//auth/./x/../%6cogin", "/AUTH/login/", "http://a/auth/login"]
    {
        let request = format!("POST {target} HTTP/1.1\r\nhost: a\r\n\r\n");
        assert_eq!(raw_status("127.0.0.5", site.backend, request).await, 429, "{target}");
    }
    assert_eq!(site.application_calls(), admitted);
}

async fn no_address_that_a_visitor_claims_is_delivered(proxy: Proxy) {
    let site = Site::with_backend_role(proxy).await;
    for (peer, visitor) in [("127.0.0.5", "127.0.0.5"), (LOAD_BALANCER, A)] {
        let request = with_claims(site.post(peer, "/").header("x-forwarded-for", A));
        assert_eq!(seen(request).await, direct(visitor, "missing"));
    }
    // The application does report a claim that reaches it.
    let request = site.post("127.0.0.5", "/").header("x-note", site::SPOOFED);
    assert!(seen(request).await.contains(&format!("x-note: {}", site::SPOOFED)));
}

async fn the_request_that_was_judged_is_the_one_delivered(proxy: Proxy) {
    let site = Site::with_backend_role(proxy).await;
    let signed = |path: &str| {
        site.post("127.0.0.2", &format!("{path}?q=%2F")).header(HEADER, proof(KEY, A, path))
    };
    let delivered = async |path| {
        let response = signed(path).body(vec![b'x'; 5000]).send().await.unwrap();
        response.headers()["x-received"].clone()
    };
    assert_eq!(seen(signed("/a%20b/")).await, attested(A));
    assert_eq!(delivered("/a%20b/").await, "POST /a%20b/?q=%2F 5000");

    let (verdict, path) = match proxy {
        Proxy::Traefik => (direct("127.0.0.2", "wrong_route"), "/a/b"),
        Proxy::Caddy | Proxy::Nginx => (attested(A), "/a//b"),
    };
    assert_eq!(seen(signed("/a//b")).await, verdict);
    assert_eq!(delivered("/a//b").await, format!("POST {path}?q=%2F 5000"));
}

async fn the_edge_role_limits_and_nothing_passes_unjudged(proxy: Proxy) {
    let tiny = "[budgets.tiny]\nlimit = 1\nper = '15m'\ncapacity = 1\nroutes = ['POST /tiny']";
    let mut site = Site::with_edge_role(proxy, tiny).await;
    // A BFF stands behind the edge, and would sign whichever of these it believed.
    let claims = [
        "x-harmony-visitor-address",
        "x-forwarded-for",
        "cf-connecting-ip",
        "x-real-ip",
        "forwarded",
    ];
    let login = |from| {
        let request = site.post(from, LOGIN).header("x-harmony-visitor-source", "attested");
        claims.iter().fold(request, |request, &name| request.header(name, site::SPOOFED))
    };

    for _ in 0..LOGIN_LIMIT {
        assert_eq!(seen(login("127.0.0.2")).await, ["x-harmony-visitor-address: 127.0.0.2"]);
    }
    wait_after_refusal(login("127.0.0.2")).await;
    assert_eq!(seen(login("127.0.0.3")).await, ["x-harmony-visitor-address: 127.0.0.3"]);

    // A full table is the other kind of refusal.
    assert_eq!(status(site.post("127.0.0.2", "/tiny")).await, 200);
    assert_eq!(status(site.post("127.0.0.3", "/tiny")).await, 503);

    site.service.process.signal("TERM");
    assert_eq!(site.service.exit_code().await, Some(0));
    let unreachable = if proxy == Proxy::Caddy { 502 } else { 500 };
    assert_eq!(status(site.post("127.0.0.3", LOGIN)).await, unreachable);
    assert_eq!(site.application_calls(), LOGIN_LIMIT + 2);
}

async fn a_receipt_reaches_the_application_alone(proxy: Proxy) {
    let service = Service::with_api("backend", &(site::policy() + "count = 'failures'")).await;
    let site = Site::start(proxy, service, None).await;
    for _ in 0..=LOGIN_LIMIT {
        let login = site.post("127.0.0.2", LOGIN).header("x-harmony-visitor-receipt", "00");
        let response = login.send().await.unwrap();
        assert!(response.headers().keys().all(|name| !name.as_str().contains("harmony")));
        let seen: Vec<String> = response.json().await.unwrap();
        let receipts = seen.iter().filter_map(|it| it.strip_prefix("x-harmony-visitor-receipt: "));
        let [receipt] = receipts.collect::<Vec<_>>()[..] else { panic!("{seen:?}") };
        assert_eq!(
            site.service.ok("refund", json!({ "receipt": receipt })).await["refunded"],
            true
        );
    }
}

async fn the_visitor_is_told_where_they_stand(proxy: Proxy) {
    let site = Site::with_backend_role(proxy).await;
    let told = async |path: &str| {
        let response = site.post("127.0.0.2", path).send().await.unwrap();
        let values = |name| response.headers().get_all(format!("ratelimit-{name}"));
        let values = ["limit", "remaining", "reset"].into_iter().flat_map(values);
        values.map(|value| value.to_str().unwrap().parse().unwrap()).collect::<Vec<usize>>()
    };
    // Traefik can pass on only a refusal's.
    let admitted = |left| if proxy == Proxy::Traefik { vec![] } else { vec![LOGIN_LIMIT, left] };
    assert_eq!(told("/no-budget").await, [0; 0]);
    assert_eq!(told("/auth/login?own-fields").await, [77; 3]);
    for left in (0..LOGIN_LIMIT - 1).rev() {
        let mut fields = told(LOGIN).await;
        assert!(fields.pop().is_none_or(|reset| (800..=900).contains(&reset)));
        assert_eq!(fields, admitted(left));
    }
    assert!(matches!(told(LOGIN).await[..], [LOGIN_LIMIT, 0, 800..=900]));
}

/// Claims an address in each header that frameworks read, under each name that CGI takes for it.
fn with_claims(request: RequestBuilder) -> RequestBuilder {
    let names = "cf-connecting-ip x-real-ip forwarded true-client-ip client-ip x-client-ip \
        x-cluster-client-ip fastly-client-ip fly-client-ip cloudfront-viewer-address \
        x_forwarded-for x-forwarded.for";
    let spellings = |name: &str| ["-", "_", "."].map(|dash| name.replace('-', dash));
    let names = names.split(' ').flat_map(spellings);
    names.fold(request, |request, name| request.header(name, site::SPOOFED))
}

/// Checks that `request` is rate limited, and returns its `Retry-After`.
async fn wait_after_refusal(request: RequestBuilder) -> u64 {
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 429);
    assert_eq!(response.headers()["content-type"], "application/json");
    assert_eq!(response.headers()["cache-control"], "no-store");
    let wait = response.headers()["retry-after"].to_str().unwrap().parse().unwrap();
    let body: Value = response.json().await.unwrap();
    assert_eq!(body["code"], "rate_limited");
    assert_eq!(body["retry_after"], wait);
    wait
}

fn attested(address: &str) -> Vec<String> {
    vec![
        format!("x-harmony-visitor-address: {address}"),
        "x-harmony-visitor-source: attested".into(),
    ]
}

fn direct(address: &str, reason: &str) -> Vec<String> {
    vec![
        format!("x-harmony-visitor-address: {address}"),
        format!("x-harmony-visitor-reason: {reason}"),
        "x-harmony-visitor-source: direct".into(),
    ]
}
