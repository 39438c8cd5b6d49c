use harmony_budget::support::RouteList;
use harmony_budget::{BudgetRule, Caller, Limiter, Policy};

use crate::{ip, seconds};

const BUDGETS: [(&str, &[&str]); 8] = [
    ("login", &["POST /login", "post /{lang}/login"]),
    ("french", &["* /fr/{*rest}"]),
    ("search", &["GET /search/{*q}"]),
    ("item", &["GET /items/{id}", "GET /items/{id}/{*more}"]),
    ("home", &["GET /"]),
    ("probe", &["HEAD /probe"]),
    ("auth", &["POST /auth/token"]),
    ("default", &[]),
];

/// The names of the budgets that a request pays, having checked that each is paid once.
fn paid(budgets: &[(&'static str, &[&str])], request: &str) -> String {
    let policy = budgets.iter().fold(Policy::new(), |policy, &(name, routes)| {
        let rule = BudgetRule::new(9, seconds(600)).routes(routes.iter().copied());
        policy.budget(name, if name == "default" { rule.as_default() } else { rule })
    });
    let (limiter, address) = (Limiter::new(policy).unwrap(), ip("203.0.113.7"));
    let (method, path) = request.split_once(' ').unwrap();
    limiter.bill(method, path).charge_local(Caller::new(Some(address))).unwrap();

    let names = budgets.iter().map(|&(name, _)| name).filter(|name| {
        let remaining = limiter.budget(name).unwrap().local().peek(address).remaining();
        assert!(remaining >= 8, "{request} paid {name} twice");
        remaining == 8
    });
    names.collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn expect(budgets: &[(&'static str, &[&str])], cases: &[(&str, &str)]) {
    for (request, names) in cases {
        assert_eq!(paid(budgets, request), *names, "{request}");
    }
}

#[test]
fn every_matching_budget_pays_and_else_the_default() {
    let cases = [
        ("POST /login", "login"),
        ("POST /en/login", "login"),
        ("POST /fr/login", "login french"),
        ("PURGE /fr", "french"),
        ("GET /search", "search"),
        ("GET /search/", "search"),
        ("GET /search/a/b", "search"),
        ("GET /items/7", "item"),
        ("GET /items/AbC", "item"),
        ("GET /items/7/x.png", "item"),
        ("GET /", "home"),
        ("HEAD /probe", "probe"),
        ("GET /probe", "default"),
        ("OPTIONS /login", "default"),
        ("OPTIONS *", "default"),
        ("GET /searching", "default"),
        ("POST /a/b/login", "default"),
    ];
    expect(&BUDGETS, &cases);
    expect(&BUDGETS[..7], &[("GET /health", "")]);
    expect(&[("all", &["* /{*rest}"])], &[("GET /", "all"), ("PUT /a/b", "all")]);
}

#[test]
fn no_spelling_is_cheaper() {
    for path in [
        "//login",
        "/%6cogin",
        "/LOGIN",
        "/%4Cogin",
        "/login/",
        "/./login",
        "/login/.",
        "/x/y/../../login",
        "/../../login",
        "/x/y/%2e%2E/login",
        "/login/x//..",
        "/login//..",
        "/login;jsessionid=1",
        "/login\\",
        "/a%2Fb/%6cogin",
        "login",
        "Login",
    ] {
        assert!(paid(&BUDGETS, &format!("POST {path}")).starts_with("login"), "{path}");
    }
    let cases = [
        ("post /login", "login default"),
        ("POST /auth%2Ftoken", "auth default"),
        ("HEAD /search/x", "search default"),
        ("GET /search/../health", "search default"),
        ("GET /%73earch/../health", "search default"),
        ("GET /health/../search/x", "search default"),
        ("GET /x/..", "home default"),
        ("GET /%ff%", "default"),
    ];
    expect(&BUDGETS, &cases);
}

#[test]
fn patterns_are_normalised_too() {
    let budgets: [(_, &[_]); 2] =
        [("odd", &["GET /Sign-In/", "GET /réservation", "GET /%7Bx%7D"]), ("default", &[])];
    let cases = [
        ("GET /Sign-In/", "odd"),
        ("GET /sign-in", "odd default"),
        ("GET /r%C3%A9servation", "odd"),
        ("GET /R%c3%89servation", "odd default"),
        ("GET /{x}", "odd default"),
        ("GET /y", "default"),
    ];
    expect(&budgets, &cases);
}

#[test]
fn a_huge_path_is_matched_like_any_other() {
    let path = format!("POST {}/login", "/%2F/../..".repeat(20_000));
    assert_eq!(paid(&BUDGETS, &path), "login default");
}

#[test]
fn a_route_list_matches_only_as_sent() {
    let list = RouteList::default().with(["POST /a"]).unwrap().with(["* /b/{id}"]).unwrap();
    assert!(list.contains("POST", "/a") && list.contains("GET", "/b/7"));
    assert!(!list.contains("GET", "/a") && !list.contains("POST", "/A"));
}
