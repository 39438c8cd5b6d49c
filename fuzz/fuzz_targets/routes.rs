//! Any routes and any path: nothing panics, every route that matches as sent is paid, and
//! respelling the path never makes it cheaper.

#![no_main]

use std::time::Duration;

use harmony_verifier::{BudgetRule, Limiter, Policy};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // The first line is the path. Each other line is the path of one budget's route.
    let mut lines = text.lines();
    let path = format!("/{}", lines.next().unwrap_or_default());
    let routes: Vec<_> = lines.take(6).map(|line| format!("/{}", line.trim_end())).collect();
    let policy = routes.iter().enumerate().fold(Policy::new(), |policy, (n, route)| {
        policy.budget(
            &n.to_string(),
            BudgetRule::new(1, Duration::from_secs(1)).routes([format!("GET {route}")]),
        )
    });
    let limiter = match Limiter::new(policy) {
        Ok(limiter) => limiter,
        // A route must be refused by our checks, with a cure, and never by the router.
        Err(error) => return assert!(error.to_string().starts_with("budgets."), "{error}"),
    };
    let pays = |method, path: &str, n: usize| {
        limiter.bill(method, path).names().any(|name| name == n.to_string())
    };

    for (n, route) in routes.iter().enumerate().filter(|(_, route)| route.is_ascii()) {
        if !matches(route, &path) {
            continue;
        }
        assert!(pays("GET", &path, n) && pays("HEAD", &path, n), "{route} and {path}");
        // An empty parameter is a spelling that only an exact router takes.
        if path.contains("//") {
            continue;
        }
        let mut respellings =
            vec![path.to_ascii_uppercase(), path.replace('/', "//"), format!("{path}/")];
        if !path.contains(['.', '%']) {
            respellings.push(format!("/x/%2e.{path}/./y/.."));
        }
        if !path.contains('%') {
            respellings.push(
                path.bytes()
                    .map(|b| if b == b'/' { "/".into() } else { format!("%{b:02x}") })
                    .collect(),
            );
        }
        for respelled in respellings {
            assert!(pays("GET", &respelled, n), "{route} and {respelled}");
        }
    }
});

fn matches(route: &str, path: &str) -> bool {
    let mut path = path.split('/');
    for expected in route.split('/') {
        match path.next() {
            _ if expected.starts_with("{*") => return true,
            Some(segment)
                if segment == expected
                    || (expected.starts_with('{')
                        && (!segment.is_empty() || path.clone().next().is_some())) => {}
            _ => return false,
        }
    }
    path.next().is_none()
}
