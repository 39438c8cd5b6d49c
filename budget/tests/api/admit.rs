use harmony_budget::testing::request_from;
use harmony_budget::{Account, Admitted, Caller, Limiter, Refusal};

use crate::{ip, limiter, seconds};

const POLICY: &str = "
    [budgets.login]
    limit = 2
    per = '1m'
    routes = ['POST /login']

    [budgets.api]
    limit = 2
    per = '1m'
    account_multiplier = 3
    routes = ['GET /api']

    [budgets.trial]
    limit = 1
    per = '1m'
    shadow = true
    routes = ['GET /trial']

    [address]
    exempt = ['192.0.2.0/24']
";

fn outcome(admission: Result<Option<Admitted>, Refusal>) -> &'static str {
    match admission {
        Ok(Some(_)) => "admitted",
        Ok(None) => "no budget",
        Err(refusal) => refusal.code(),
    }
}

fn passing(limiter: &Limiter, method: &str, path: &str, caller: Caller) -> usize {
    (0..10).filter(|_| limiter.bill(method, path).charge_local(caller).is_ok()).count()
}

#[test]
fn an_account_counts_apart_and_only_where_the_policy_says() {
    let (limiter, _) = limiter(POLICY);
    let (ada, anonymous) = (Account::verified("ada"), Caller::new(Some(ip("203.0.113.7"))));
    assert_eq!(passing(&limiter, "GET", "/api", anonymous), 2);
    assert_eq!(passing(&limiter, "GET", "/api", anonymous.account(Some(&ada))), 6);
    let moved = Caller::new(Some(ip("203.0.113.8")));
    assert_eq!(passing(&limiter, "GET", "/api", moved.account(Some(&ada))), 0);
    assert_eq!(passing(&limiter, "GET", "/api", moved), 2);

    assert_eq!(passing(&limiter, "POST", "/login", anonymous), 2);
    assert_eq!(passing(&limiter, "POST", "/login", anonymous.account(Some(&ada))), 0);
    assert_eq!(format!("{ada:?}"), "Account(..)");
}

#[test]
fn an_unknown_address_is_refused_or_let_be_and_accounts_stay_limited() {
    for (setting, login) in [("", "address_unknown"), ("when_unknown = 'allow'", "admitted")] {
        let ((limiter, _), ada) =
            (limiter(&format!("{POLICY}{setting}")), Account::verified("ada"));
        let attempt =
            |method, path| outcome(limiter.bill(method, path).charge_local(Caller::new(None)));
        assert_eq!([(); 3].map(|()| attempt("POST", "/login")), [login; 3]);
        assert_eq!(
            (attempt("GET", "/health"), attempt("GET", "/trial")),
            ("no budget", "admitted")
        );
        assert_eq!(passing(&limiter, "GET", "/api", Caller::new(None).account(Some(&ada))), 6);
    }
}

#[test]
fn an_exempt_visitor_is_admitted_without_being_counted() {
    let ((limiter, _), office) = (limiter(POLICY), Caller::new(Some(ip("::ffff:192.0.2.1"))));
    assert_eq!(passing(&limiter, "POST", "/login", office), 10);
    let admitted = limiter.bill("POST", "/login").charge_local(office).unwrap().unwrap();
    assert_eq!(admitted.address(), Some(ip("192.0.2.1")));
    assert!(admitted.standing().is_none());
}

#[test]
fn budgets_are_charged_in_order_until_one_refuses() {
    let (limiter, _) = limiter(
        "budgets.z = { limit = 9, per = '1m', routes = ['* /{*rest}'] }
         budgets.m = { limit = 2, per = '1m', routes = ['GET /'] }
         budgets.a = { limit = 9, per = '1m', routes = ['GET /'] }",
    );
    let address = ip("203.0.113.7");
    let attempt = || limiter.bill("GET", "/").charge_local(Caller::new(Some(address)));
    assert_eq!(
        attempt().unwrap().unwrap().standing().unwrap().limit(),
        2,
        "the nearest exhaustion"
    );
    attempt().unwrap();
    assert_eq!(attempt().unwrap_err().budget(), "m");
    let remaining = |name| limiter.budget(name).unwrap().local().peek(address).remaining();
    assert_eq!(["z", "m", "a"].map(remaining), [6, 0, 7]);
}

#[test]
fn of_two_equally_spent_budgets_the_slower_to_return_is_reported() {
    let (limiter, _) = limiter(
        "budgets.a = { limit = 2, per = '1m', routes = ['GET /'] }
         budgets.b = { limit = 2, per = '1h', routes = ['GET /'] }
         budgets.c = { limit = 2, per = '1s', routes = ['GET /'] }",
    );
    let admitted = limiter.bill("GET", "/").charge_local(Caller::new(Some(ip("203.0.113.7"))));
    assert_eq!(admitted.unwrap().unwrap().standing().unwrap().reset(), seconds(3_600));
}

#[test]
fn a_bill_takes_further_names_or_one_budget() {
    let ((limiter, _), caller) = (limiter(POLICY), Caller::new(Some(ip("203.0.113.7"))));
    let bill = limiter.bill("POST", "/connexion").and("POST", "/login").and("POST", "/login");
    assert_eq!(bill.names().collect::<Vec<_>>(), ["login"]);
    assert_eq!(outcome(bill.charge_local(caller)), "admitted");
    let by_name = || outcome(limiter.bill_for("login").unwrap().charge_local(caller));
    assert_eq!((by_name(), by_name()), ("admitted", "rate_limited"));
    assert!(limiter.bill_for("logni").is_err());
}

#[tokio::test]
async fn plain_http_parts_are_admitted() {
    let (limiter, _) = limiter(POLICY);
    let parts = |request: http::request::Builder| request.body(()).unwrap().into_parts().0;
    let from_peer = parts(request_from("203.0.113.7", "POST", "/login?next=/"));
    let socket = "203.0.113.7:50001".parse::<std::net::SocketAddr>().unwrap();
    let from_socket = parts(http::Request::post("/login").extension(socket));

    assert_eq!(outcome(limiter.admit(&from_peer).await), "admitted");
    assert_eq!(outcome(limiter.clone().admit(&from_socket).await), "admitted");
    assert_eq!(outcome(limiter.admit(&from_peer).await), "rate_limited");
    assert_eq!(outcome(limiter.admit(&parts(http::Request::get("/trial"))).await), "admitted");
}
