//! Each example policy does what its comments say.

use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use harmony_budget::testing::ManualClock;
use harmony_budget::{Account, Email, Limiter, Payer, Policy, RequestHead, Subject};
use harmony_tests::repository;

const MINUTE: Duration = Duration::from_secs(60);

fn load(path: &str) -> (Limiter, ManualClock) {
    let (policy, time) = (Policy::from_file(repository(path)).unwrap(), ManualClock::new());
    (Limiter::builder(policy).clock(time.clock()).build().unwrap(), time)
}

const VISITOR: Payer = Payer::Visitor(IpAddr::V4(Ipv4Addr::new(203, 0, 113, 7)));

/// How many attempts pass before the first refusal, and the minutes that it says to wait.
fn exhaust<T>(
    mut attempt: impl FnMut(usize) -> Result<T, harmony_budget::Refusal>,
) -> (usize, u64) {
    let refusal = (0..2_000).find_map(|n| Some((n, attempt(n).err()?))).expect("a refusal");
    (refusal.0, refusal.1.retry_after().unwrap().as_secs() / 60)
}

/// [`exhaust`] by taking `paths` in turn.
fn exhaust_routes(
    limiter: &Limiter,
    method: &str,
    paths: &[&str],
    account: Option<&Account>,
) -> (usize, u64) {
    exhaust(|n| {
        limiter
            .plan(&RequestHead::new(method, paths[n % paths.len()]).account(account))
            .apply_local(VISITOR)
    })
}

#[test]
fn harmonys_bff() {
    let (limiter, _) = load("examples/harmony/bff.toml");
    let posts = |paths: &[&str]| exhaust_routes(&limiter, "POST", paths, None);
    assert_eq!(posts(&["/login", "/fr/login"]), (8, 15));
    assert_eq!(
        posts(&["/login/verify", "/login/setup", "/fr/login/verify", "/en/login/setup"]),
        (5, 5)
    );
    assert_eq!(posts(&["/api/contact-requests", "/fr/api/contact-requests"]), (5, 10));
    assert_eq!(posts(&["/api/booking-requests", "/fr/api/booking-requests"]), (5, 10));
    assert!(limiter.plan(&RequestHead::new("GET", "/login")).is_empty());
}

#[test]
fn harmonys_backend() {
    let (limiter, _) = load("examples/harmony/backend.toml");
    let posts = |paths: &[&str]| exhaust_routes(&limiter, "POST", paths, None);
    assert_eq!(posts(&["/auth/login"]), (8, 15));
    assert_eq!(posts(&["/auth/totp/confirm", "/auth/totp/verify"]), (10, 5));
    assert_eq!([posts(&["/contact-requests"]), posts(&["/booking-requests"])], [(5, 10); 2]);

    let emails =
        |name| exhaust(|_| limiter.budget(name).unwrap().local().charge(Email("a@example.org")));
    assert_eq!(
        ["login-email", "contact-email", "booking-email"].map(emails),
        [(8, 15), (3, 60), (3, 60)]
    );
}

/// The demo has copies, because a packaged crate cannot reach outside its folder.
#[test]
fn the_demo_runs_on_harmonys_policies() {
    for name in ["bff.toml", "backend.toml"] {
        let read = |folder| fs::read_to_string(repository(folder).join(name)).unwrap();
        assert_eq!(read("cli/src/demo"), read("examples/harmony"));
    }
}

#[test]
fn an_api() {
    let ((limiter, _), account) = (load("examples/policies/api.toml"), Account::verified("7"));
    for chunk in 0..256 {
        limiter
            .plan(&RequestHead::new("PUT", &format!("/uploads/Ab3/chunks/{chunk}")))
            .apply_local(VISITOR)
            .unwrap();
    }
    let signed_in = Some(&account);
    assert_eq!(exhaust_routes(&limiter, "GET", &["/items", "/me"], None), (100, 1));
    assert_eq!(exhaust_routes(&limiter, "GET", &["/items"], signed_in), (300, 1));
    assert_eq!(exhaust_routes(&limiter, "POST", &["/login"], signed_in), (5, 15));
    assert_eq!(exhaust_routes(&limiter, "PUT", &["/uploads/x/chunks/1"], None), (1_200 - 256, 1));
}

#[tokio::test]
async fn business_rules() {
    let (limiter, time) = load("examples/policies/business.toml");
    let budget = |name| limiter.budget(name).unwrap();

    let (payments, account) = (budget("failed-payments"), Subject::Account("7"));
    for _success in 0..20 {
        assert!(payments.refund(payments.charge(account).await.unwrap()).await);
    }
    assert_eq!(exhaust(|_| payments.local().charge(account)), (5, 24 * 60));

    for _quarter_hour in 0..2 {
        assert_eq!(
            exhaust(|_| budget("reset-email").local().charge(Email("a@example.org"))),
            (1, 15)
        );
        time.advance(15 * MINUTE);
    }
    for name in ["acme", "globex"] {
        let exports = exhaust(|_| {
            budget("tenant-exports").local().charge_cost(Subject::Tenant(name), 30_000)
        });
        assert_eq!(exports, (3, 30 * 24 * 60));
        assert_eq!(exhaust(|_| budget("api-key").local().charge(Subject::ApiKey(name))), (21, 0));
    }
}

#[test]
fn the_login_to_copy_is_the_manuals() {
    let page = fs::read_to_string(repository("docs/logins.md")).unwrap();
    let printed = page.split("```").nth(1).unwrap().strip_prefix("toml").unwrap();
    let file = Policy::from_file(repository("examples/policies/login.toml")).unwrap();
    assert_eq!(Policy::from_toml(printed).unwrap(), file);
    let (limiter, _) = load("examples/policies/login.toml");
    assert_eq!(exhaust_routes(&limiter, "POST", &["/auth/login"], None), (8, 60));
    assert!(limiter.budgets().iter().all(|budget| budget.counts_failures()));
}
