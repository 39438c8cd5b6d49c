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
fn a_short_block_lasts_out_the_window_and_no_refusal_adds_to_it() {
    let ((login, time), caller) =
        (budget("limit = 1; per = '3s'; block = '2s'"), ip("203.0.113.7"));
    assert_eq!([(); 2].map(|()| wait(&login, caller)), [0, 3]);
    time.advance(crate::ms(2_600));
    assert_eq!(wait(&login, caller), 1);
    time.advance(crate::ms(400));
    assert_eq!(wait(&login, caller), 0);
}

#[test]
fn attempts_that_were_only_under_way_leave_no_block() {
    let ((login, _), office) = (budget("limit = 8; per = '15m'; block = '1h'"), ip("203.0.113.7"));
    let under_way = [(); 8].map(|()| login.local().charge(office).unwrap());
    assert_eq!(wait(&login, office), 3_600);
    assert!(under_way.into_iter().all(|receipt| login.local().refund(receipt)));
    assert_eq!(wait(&login, office), 0);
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
