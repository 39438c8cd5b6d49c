//! Any routes and any target: nothing panics, every route that matches as sent is paid, a plain
//! path pays no other, and respelling a path never makes it cheaper.

#![no_main]

use std::time::Duration;

use harmony_verifier::{BudgetRule, Limiter, Policy, RequestHead};

libfuzzer_sys::fuzz_target!(|text: &str| {
    // The first line is the path, and the second is noise. Each other is one budget's route.
    let mut lines = text.lines();
    let path = format!("/{}", lines.next().unwrap_or_default().replace('?', ""));
    let noise = lines.next().unwrap_or_default();
    let routes: Vec<_> = lines.take(6).map(|line| format!("/{}", line.trim_end())).collect();
    let rule = || BudgetRule::new(1, Duration::from_secs(1));
    let policy = routes.iter().enumerate().fold(Policy::new(), |policy, (n, route)| {
        policy.budget(&n.to_string(), rule().routes([format!("* {route}")]))
    });
    let limiter = match Limiter::new(policy.budget("default", rule().as_default())) {
        Ok(limiter) => limiter,
        Err(error) => return assert!(error.to_string().starts_with("budgets."), "{error}"),
    };
    let paid = |target: &str| -> Vec<String> {
        limiter
            .plan(&RequestHead::new("POST", target))
            .budgets()
            .map(|budget| budget.name().into())
            .collect()
    };
    assert!(!paid(noise).is_empty(), "{noise} is free");

    let is_plain = |path: &str| {
        path.split('/').skip(1).all(|segment| {
            !segment.is_empty() && segment.bytes().all(|b| matches!(b, b'a'..=b'z' | b'{' | b'}'))
        })
    };
    let mut due = Vec::new();
    for (n, route) in routes.iter().enumerate() {
        if route.is_ascii() && matches(route, &path) {
            due.push(n.to_string());
        }
    }
    if is_plain(&path) && routes.iter().all(|route| is_plain(&route.replace("{*", "{"))) {
        due.extend(due.is_empty().then(|| "default".into()));
        assert_eq!(paid(&path), due, "{path}");
    }

    let noise = noise.replace('?', "");
    let mut spellings = vec![
        path.clone(),
        path.to_ascii_uppercase(),
        format!("{path}/"),
        format!("{path}?{noise}"),
        format!("http://host{path}"),
        format!("//{noise}{path}"),
        format!("{path};{noise}"),
        format!("{path}#{noise}"),
        path.replace('/', &format!("/{noise}/../")),
        path.replace('/', "\\"),
    ];
    if is_plain(&path) {
        let escaped: String = path.bytes().skip(1).map(|byte| format!("%{byte:02x}")).collect();
        spellings.extend([&escaped, &escaped.replace('%', "%25")].map(|text| format!("/{text}")));
        spellings.push(format!("{path}.{}", noise.replace('/', "")));
    }
    for spelling in spellings {
        let paid = paid(&spelling);
        assert!(due.iter().all(|name| paid.contains(name)), "{routes:?} and {spelling}");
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
