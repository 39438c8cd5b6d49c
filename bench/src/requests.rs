//! How admitting a request grows with the policy and with what the caller sends.

use harmony_verifier::{AddressRule, Limiter, Peer, Policy};
use http::Request;
use http::request::Parts;

use crate::inputs::{ipv4, window};
use crate::layer::now;
use crate::report::Row;
use crate::timing::{each, medians};

/// A budget for every five routes, in five shapes.
fn limiter(routes: usize) -> Limiter {
    let policy = Policy::new().address(AddressRule::header("x-forwarded-for", ["10.0.0.1"]));
    let policy = (0..routes / 5).fold(policy, |policy, n| {
        let routes = [
            "POST /login#",
            "POST /{lang}/login#",
            "GET /items#/{id}",
            "* /files#/{*path}",
            "PUT /a#/{id}/b/{n}",
        ];
        policy.budget(
            &format!("b{n}"),
            window().routes(routes.map(|route| route.replace('#', &n.to_string()))),
        )
    });
    Limiter::new(policy).unwrap()
}

fn requests(path: &str, entries: usize) -> Vec<Parts> {
    let request = |address| {
        let chain = format!("{}{address}", "198.51.100.1, ".repeat(entries - 1));
        let request = Request::post(path).header("x-forwarded-for", chain);
        request.extension(Peer::Ip([10, 0, 0, 1].into())).body(()).unwrap().into_parts().0
    };
    ipv4(1_000).into_iter().map(request).collect()
}

pub(crate) fn rows() -> Vec<Row> {
    let (small, large) = (limiter(5), limiter(500));
    let admit = |limiter: &Limiter, requests: &[Parts]| {
        each(requests, |request| matches!(now(limiter.admit(request)), Ok(Some(_))))
    };
    let (plain, chained) = (requests("/fr/login0", 1), requests("/fr/login0", 1_000));
    let (respelled, long) = (requests("/FR//%6cogin0/", 1), requests(&"/files0".repeat(280), 1));
    let [usual, routes, chain, respelled, long] = medians(
        201,
        [
            &mut || admit(&small, &plain),
            &mut || admit(&large, &plain),
            &mut || admit(&small, &chained),
            &mut || admit(&small, &respelled),
            &mut || admit(&small, &long),
        ],
    );
    vec![
        Row::time("admit_500_routes", routes, usual, "ours, 5 routes"),
        Row::time("admit_1000_forwarded", chain, usual, "ours, 1 entry"),
        Row::time("admit_respelled_path", respelled, usual, "ours, a plain path"),
        Row::time("admit_long_path", long, usual, "ours, a short path"),
    ]
}
