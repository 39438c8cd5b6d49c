use harmony_budget::{Payer, Peer, RequestHead};
use http::{HeaderMap, Request};
use tracing_test::traced_test;

use crate::{ip, limiter};

const POLICY: &str = "
    address = { header = 'fly-client-ip', trusted_proxies = ['10.0.0.1'] }
    budgets.all = { limit = 1, per = '1m', default = true }
";

fn exactly(count: usize, words: &'static str) -> impl Fn(&[&str]) -> Result<(), String> {
    move |lines| match lines.iter().filter(|line| line.contains(words)).count() {
        found if found == count => Ok(()),
        found => Err(format!("{found} lines say {words:?}")),
    }
}

#[test]
#[traced_test]
fn a_private_untrusted_peer_that_forwards_earns_one_warning() {
    let mut expected = 0;
    for (peer, header, warnings) in [
        ("198.51.100.9", "x-forwarded-for", 0),
        ("172.18.0.5", "accept", 0),
        ("172.18.0.5", "x-forwarded-for", 1),
        ("fe80::1", "fly-client-ip", 1),
    ] {
        let headers = HeaderMap::from_iter([(header.parse().unwrap(), 1.into())]);
        let (limiter, _) = limiter(POLICY);
        for _ in 0..3 {
            limiter.address(Peer::Ip(ip(peer)), &headers);
        }
        expected += warnings;
        logs_assert(exactly(expected, "add it to address.trusted_proxies"));
    }
}

#[tokio::test]
#[traced_test]
async fn an_unknown_address_and_a_missing_peer_each_earn_one() {
    let (limiter, _) = limiter(POLICY);
    for _ in 0..3 {
        limiter.plan(&RequestHead::new("GET", "/")).apply_local(Payer::UnknownAddress).unwrap_err();
        limiter.admit(&Request::new(()).into_parts().0).await.unwrap_err();
    }
    logs_assert(exactly(1, "address is unknown"));
    logs_assert(exactly(1, "does not say who connected"));
}
