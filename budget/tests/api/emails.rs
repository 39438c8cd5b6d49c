use harmony_budget::Email;
use icu_collator::Collator;
use icu_collator::options::{CollatorOptions, Strength};

use crate::budget;

/// Whether two emails draw on one counter.
fn comparer() -> impl Fn(&str, &str) -> bool {
    let (budget, _) = budget("limit = 1; per = '15m'");
    move |one, other| {
        budget.local().charge(Email(one)).unwrap();
        let shared = budget.local().charge(Email(other)).is_err();
        budget.local().reset(Email(one));
        budget.local().reset(Email(other));
        shared
    }
}

#[test]
fn spellings_that_find_one_account_share_a_budget() {
    let share = comparer();
    for (plain, spellings) in [
        ("ada@example.org", "áda@example.org|ａda@example.org|a\u{200b}da@example.org"),
        ("ada@example.org", "A\u{301}\u{345}DA＠example．org|𝐚ⓓª@example.org|aða@example.org"),
        ("ada@example.org", "\u{200b} ada@example.org\u{a0}\u{feff}|a\0d\u{7f}a@exa\u{ad}mple.org"),
        ("ada@example.org", "a\u{3164}d\u{e0041}a\u{fe0f}@example.org|a\u{640}đa@exampŀe.org"),
        ("ada14@example.org", "a\u{6de}d\u{108d}a\u{9f4}\u{9f7}@example.org"),
        ("soren@x.dk", "SØREN@x.dk|ſǿren@x.dk"),
        ("strasse@x.de", "straße@x.de|STRAẞE@x.de|ﬆrasse@x.de"),
        ("aeon-oeil@x.fr", "Æon-œil@x.fr|ǣon-Œil@x.fr"),
        ("michal@x.pl", "michał@x.pl|mıchal@x.pl|MİCHAŁ@x.pl"),
        ("u2011@x.org", "u٢٠١١@x.org|u२०११@x.org|u²₀⓫@x.org"),
        ("οδυσσευς@x.gr", "ΟΔΥΣΣΕΎΣ@x.gr|οδυςςευσ@x.gr"),
        ("さくら@x.jp", "サクラ@x.jp|ｻｸﾗ@x.jp"),
        ("한@x.kr", "\u{1112}\u{1161}\u{11ab}@x.kr"),
    ] {
        for spelling in spellings.split('|') {
            assert!(share(plain, spelling), "{spelling:?}");
        }
    }
}

#[test]
fn other_peoples_addresses_stay_apart() {
    let share = comparer();
    let names = "ada a.da ada+1 a_da ада αδα иван ivan 李 黎 li 김 감 किरण करण कारण กิต กต กุต \
                 さくら さくま علي عمر 😀 😁";
    let emails: Vec<_> = names.split(' ').map(|name| format!("{name}@example.org")).collect();
    for (index, one) in emails.iter().enumerate() {
        for other in &emails[..index] {
            assert!(!share(one, other), "{one} and {other}");
        }
    }
}

#[test]
fn whatever_collates_as_ascii_counts_as_it() {
    let mut options = CollatorOptions::default();
    options.strength = Some(Strength::Primary);
    let collator = Collator::try_new(Default::default(), options).unwrap();
    let mut plain: Vec<_> = ('!'..='~').map(String::from).chain([String::new()]).collect();
    plain.sort_by(|one, other| collator.compare(one, other));

    let (share, mut found) = (comparer(), 0);
    for c in ('\0'..='\u{1ffff}').chain('\u{e0000}'..='\u{e01ef}').map(String::from) {
        if let Ok(index) = plain.binary_search_by(|known| collator.compare(known, &c)) {
            assert!(share(&format!("x{}x", plain[index]), &format!("x{c}x")), "{c:?}");
            found += 1;
        }
    }
    assert!(found > 4000, "{found}");
}

#[test]
fn no_amount_of_padding_makes_a_new_budget() {
    let share = comparer();
    for padding in ["\u{200b}", "\u{301}\u{316}", "\u{3000}\u{ad}"] {
        let padding = padding.repeat(20_000);
        assert!(share("ada@example.org", &format!("{padding}ada@example.org{padding}")));
    }
}

#[test]
fn folding_stops_after_1024_characters() {
    let share = comparer();
    let ending = |length: usize, last| format!("{}{last}", "é".repeat(length - 1));
    assert!(!share(&ending(1024, 'a'), &ending(1024, 'b')));
    assert!(share(&ending(1025, 'a'), &ending(1_000_000, 'b')));
}
