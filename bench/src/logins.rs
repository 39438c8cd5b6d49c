//! What known devices, refunds, blocks and tiers add to a plain charge.

use harmony_verifier::{Account, DeviceCookie, Email, LoginBudget, LoginRequest, Subject};

use crate::inputs::{bucket, budget, ipv4, keys, window};
use crate::layer::now;
use crate::report::Row;
use crate::timing::{each, medians};

pub(crate) fn rows() -> Vec<Row> {
    let addresses = ipv4(10_000);
    let emails: Vec<_> = addresses.iter().map(|address| format!("{address}@example.org")).collect();
    let accounts: Vec<_> = emails.iter().map(|id| Account::verified(id).tier("pro")).collect();
    let (plain, blocking) = (budget(window()), budget(window().block(crate::inputs::PERIOD)));
    let (flat, tiered) = (budget(bucket()), budget(bucket().tier("pro", 2, None)));

    let logins = LoginBudget::new(budget(window().count_failures()), keys());
    let cookies: Vec<_> =
        emails.iter().map(|email| logins.remember(email, &DeviceCookie::default())).collect();
    let attempt = |email: &String, device: &DeviceCookie| {
        now(logins.charge(email, LoginRequest { device: device.clone(), admitted: None }))
    };
    let known = || emails.iter().zip(&cookies);

    let [email, stranger, failure, success, address, block, account, tier] = medians(
        41,
        [
            &mut || each(&emails, |email| plain.local().charge(Email(email)).is_ok()),
            &mut || each(&emails, |email| attempt(email, &DeviceCookie::default()).is_ok()),
            &mut || each(known(), |(email, cookie)| attempt(email, cookie).is_ok()),
            &mut || {
                each(known(), |(email, cookie)| {
                    attempt(email, cookie).is_ok_and(|it| now(it.succeeded()).expose().is_some())
                })
            },
            &mut || each(&addresses, |&address| plain.local().charge(address).is_ok()),
            &mut || each(&addresses, |&address| blocking.local().charge(address).is_ok()),
            &mut || each(&emails, |id| flat.local().charge(Subject::Account(id)).is_ok()),
            &mut || each(&accounts, |account| tiered.local().charge(account).is_ok()),
        ],
    );
    vec![
        Row::time("login_stranger", stranger, email, "ours, a plain email"),
        Row::time("login_known_device", failure, email, "ours, a plain email"),
        Row::time("login_succeeded", success, email, "ours, a plain email"),
        Row::time("budget_with_block", block, address, "ours, without"),
        Row::time("budget_with_tiers", tier, account, "ours, without"),
    ]
}
