use harmony_budget::{Budget, Email, Payer, RequestHead, Subject};

use crate::{budget, ip, limiter, seconds};

/// The seconds to wait, or 0 if it passes.
fn wait<'a>(budget: &Budget, subject: impl Into<Subject<'a>>) -> u64 {
    budget.local().charge(subject).map_or_else(|it| it.retry_after().unwrap().as_secs(), |_| 0)
}

#[test]
fn the_first_refusal_blocks_and_later_ones_do_not_extend_it() {
    for algorithm in ["limit = 2; per = '1m'", "limit = 2; per = '1m'; burst = 1"] {
        for caller in [Subject::Address(ip("203.0.113.7")), Subject::Account("7")] {
            let (login, time) = budget(&format!("{algorithm}; block = '1h'"));
            assert_eq!([(); 2].map(|()| wait(&login, caller)), [0, 0]);
            assert!(!login.local().peek(caller).is_blocked(), "being spent is not being refused");
            assert_eq!(wait(&login, caller), 3_600);

            time.advance(seconds(3_599));
            let standing = login.local().peek(caller);
            assert!(standing.is_blocked());
            assert_eq!((standing.remaining(), standing.reset()), (0, seconds(1)));
            assert_eq!((wait(&login, caller), wait(&login, ip("203.0.113.8"))), (1, 0));
            time.advance(seconds(1));
            assert_eq!([(); 3].map(|()| wait(&login, caller)), [0, 0, 3_600]);

            login.local().reset(caller);
            assert_eq!(wait(&login, caller), 0);
        }
    }
}

#[test]
fn a_short_block_does_not_shorten_the_window_and_a_refund_does_not_lift_it() {
    let ((login, time), caller) =
        (budget("limit = 1; per = '1h'; block = '1m'"), ip("203.0.113.7"));
    let receipt = login.local().charge(caller).unwrap();
    assert_eq!(wait(&login, caller), 3_600);
    assert!(login.local().refund(receipt));
    assert_eq!(wait(&login, caller), 60);
    time.advance(seconds(60));
    assert_eq!(wait(&login, caller), 0);
}

#[test]
fn an_email_is_never_blocked() {
    let ((login, time), ada) =
        (budget("limit = 1; per = '1m'; block = '1h'"), Email("ada@example.org"));
    assert_eq!([(); 2].map(|()| wait(&login, ada)), [0, 60]);
    time.advance(seconds(60));
    assert_eq!(wait(&login, ada), 0);
}

#[test]
fn only_the_budget_that_refuses_blocks() {
    let (limiter, _) = limiter(
        "budgets.wide = { limit = 9, per = '1m', block = '1d', routes = ['GET /'] }
         budgets.tight = { limit = 1, per = '1m', block = '1h', routes = ['GET /'] }",
    );
    let (plan, caller) = (limiter.plan(&RequestHead::new("GET", "/")), ip("203.0.113.7"));
    plan.apply_local(Payer::Visitor(caller)).unwrap();
    let refusal = plan.apply_local(Payer::Visitor(caller)).unwrap_err();
    assert_eq!((refusal.budget(), refusal.retry_after()), ("tight", Some(seconds(3_600))));
    assert_eq!(limiter.budget("wide").unwrap().local().peek(caller).remaining(), 8);
}
