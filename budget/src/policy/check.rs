//! Turning a policy into values that are known to work.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{BudgetRule, Policy, PolicyError, StoreRule};
use crate::address::{Grouping, Resolver};
use crate::budget::{Name, Terms};
use crate::count::Quota;
use crate::route::{Pattern, RouteTable};
use crate::store;

const MAX_BUDGETS: usize = 1_000;
const MAX_ROUTES: usize = 10_000;
const MAX_CAPACITY: u32 = 100_000_000;
const MAX_PREFIX_BYTES: usize = 100;
const MAX_TIMEOUT: Duration = Duration::from_secs(60);

/// A policy in the form that a limiter runs on.
pub(crate) struct Checked {
    pub(crate) resolver: Resolver,
    pub(crate) grouping: Grouping,
    pub(crate) budgets: Vec<Terms>,
    pub(crate) routes: RouteTable,
}

impl Policy {
    pub(crate) fn check(&self) -> Result<Checked, PolicyError> {
        if let Some(store) = &self.store {
            check_store(store).map_err(|error| error.under("store"))?;
        }
        let in_address = |error: PolicyError| error.under("address");
        let resolver = Resolver::new(&self.address).map_err(in_address)?;
        let grouping = Grouping::new(&self.address).map_err(in_address)?;
        let (budgets, routes) = self.check_budgets().map_err(|error| error.under("budgets"))?;
        Ok(Checked { resolver, grouping, budgets, routes })
    }

    fn check_budgets(&self) -> Result<(Vec<Terms>, RouteTable), PolicyError> {
        if let Some(name) = &self.repeated {
            return Err(PolicyError::at(name, "two budgets have this name: rename one"));
        }
        let routes: usize = self.budgets.values().map(|rule| rule.routes.len()).sum();
        if self.budgets.len() > MAX_BUDGETS || routes > MAX_ROUTES {
            return Err(PolicyError::new(format!(
                "a policy holds at most {MAX_BUDGETS} budgets and {MAX_ROUTES} routes: merge some"
            )));
        }
        let (mut budgets, mut patterns, mut default) = (Vec::new(), Vec::new(), None);
        for (index, (name, rule)) in (0..).zip(&self.budgets) {
            let terms = check_budget(name, rule).map_err(|error| error.under(name))?;
            let listed = Pattern::parse_all(&rule.routes);
            let listed = listed.map_err(|error| error.under("routes").under(name))?;
            if rule.default && default.replace(index).is_some() {
                let problem = "another budget is already the default: keep one";
                return Err(PolicyError::at("default", problem).under(name));
            }
            budgets.push(terms);
            patterns.extend(listed.into_iter().map(|pattern| (pattern, index)));
        }
        Ok((budgets, RouteTable::new(&patterns, default)?))
    }
}

fn check_budget(name: &str, rule: &BudgetRule) -> Result<Terms, PolicyError> {
    // Names go into headers, metric labels and store keys as they are.
    let name = Name::from(name).ok().filter(|name| is_plain(name, b"-_."));
    let name = name.ok_or_else(|| {
        PolicyError::new("this name cannot be used: write 1 to 48 of A-Z, a-z, 0-9, -, _ and .")
    })?;
    within("limit", rule.limit, 1..=Quota::MAX_COUNT)?;
    within("burst", rule.burst.unwrap_or(0), 0..=Quota::MAX_COUNT)?;
    within("capacity", rule.capacity, 1..=MAX_CAPACITY)?;
    let per_ms = milliseconds("per", rule.per, Quota::MAX_SPAN)?;

    let quota = Quota::new(rule.limit, per_ms, rule.burst).ok_or_else(|| {
        let problem = "this bucket is too deep to drain in 366 days, or to count exactly: \
                       lower `burst` or shorten `per`";
        PolicyError::at("burst", problem)
    })?;
    let account_quota = rule.account_multiplier.map(|multiplier| {
        let largest = Quota::MAX_COUNT / rule.limit.max(rule.burst.unwrap_or(0));
        within("account_multiplier", multiplier, 1..=largest)?;
        let burst = rule.burst.map(|burst| burst * multiplier);
        Quota::new(rule.limit * multiplier, per_ms, burst).ok_or_else(|| {
            let problem = "an account's bucket would be too deep to count exactly: lower this";
            PolicyError::at("account_multiplier", problem)
        })
    });
    Ok(Terms {
        name,
        quota,
        account_quota: account_quota.transpose()?,
        capacity: rule.capacity as usize,
        shadow: rule.shadow,
    })
}

fn check_store(rule: &StoreRule) -> Result<(), PolicyError> {
    // Braces would pin every key to one shard of a cluster.
    if !is_plain(&rule.prefix, b"-_.:/") || rule.prefix.len() > MAX_PREFIX_BYTES {
        let problem =
            "this prefix cannot be used: write 1 to 100 of A-Z, a-z, 0-9, -, _, ., : and /";
        return Err(PolicyError::at("prefix", problem));
    }
    milliseconds("timeout", rule.timeout, MAX_TIMEOUT)?;
    store::check(rule)
}

fn is_plain(text: &str, punctuation: &[u8]) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || punctuation.contains(&byte);
    !text.is_empty() && text.bytes().all(allowed)
}

pub(crate) fn within(key: &str, value: u32, range: RangeInclusive<u32>) -> Result<(), PolicyError> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    let problem = format!("{value} is out of range: write a number from {least} to {most}");
    Err(PolicyError::at(key, problem))
}

fn milliseconds(key: &str, span: Duration, longest: Duration) -> Result<u64, PolicyError> {
    if !span.is_zero() && span <= longest && span.subsec_nanos().is_multiple_of(1_000_000) {
        return Ok(span.as_millis() as u64);
    }
    let longest = super::describe::span(longest);
    let problem = format!("this is out of range: write whole milliseconds, from 1 ms to {longest}");
    Err(PolicyError::at(key, problem))
}
