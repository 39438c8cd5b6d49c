use std::fs;
use std::time::{Duration, Instant};

use harmony_proof::{Key, Keys};

use crate::{ID_1, ID_2, KEY_1, KEY_2};

fn ids(keys: &Keys) -> Vec<String> {
    keys.ids().iter().map(ToString::to_string).collect()
}

fn await_ids(keys: &Keys, wanted: &[&str]) {
    let deadline = Instant::now() + Duration::from_secs(10);
    while ids(keys) != wanted {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn keys_are_read_as_people_paste_them() {
    for text in [
        format!("{KEY_1},{KEY_2}"),
        format!(" {} , {KEY_2}\r\n", KEY_1.to_uppercase()),
        format!("\u{feff}{KEY_1},\n{KEY_2}\n"),
        format!("{KEY_1}\r\n\r\n{KEY_2}"),
        format!("\"{KEY_1},{KEY_2}\""),
        format!("'{KEY_1},{KEY_2},{KEY_1}'"),
    ] {
        assert_eq!(ids(&Keys::parse(&text).unwrap()), [ID_1, ID_2], "{text:?}");
    }
    for blank in ["", " \n", "\"\""] {
        assert!(Keys::parse(blank).unwrap().ids().is_empty());
    }
}

#[test]
fn an_error_names_the_cause_and_never_the_value() {
    for (text, cause) in [
        (KEY_1[1..].to_owned(), "key 1 has 63 hex digits"),
        (format!("{KEY_1},{KEY_2}0"), "key 2 has 65 hex digits"),
        (format!("0x{KEY_1}"), "key 1: character 2 is not a hex digit"),
        (format!("{KEY_1} {KEY_2}"), "key 1: character 65"),
        (format!(",{KEY_1}"), "key 1 is empty"),
        (format!("{KEY_1},"), "key 2 is empty"),
        ("a".repeat(10_000_000), "10000000 hex digits"),
    ] {
        let error = Keys::parse(&text).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert!(!format!("{error} {error:?}").contains(&KEY_1[8..24]));
    }
}

#[test]
fn sixteen_keys_are_the_limit() {
    let list = |count| (0..count).map(|n| format!("{n:064x}")).collect::<Vec<_>>().join(",");
    assert_eq!(Keys::parse(&list(16)).unwrap().ids().len(), 16);
    for count in [17, 100_000] {
        assert!(Keys::parse(&list(count)).unwrap_err().to_string().contains("more than 16"));
    }
}

#[test]
fn two_keys_with_one_id_are_refused() {
    // Found by a birthday search over small integers.
    let error = Keys::parse(&format!("{:064x},{:064x}", 25062, 68104)).unwrap_err();
    assert!(error.to_string().starts_with("two different keys have the id"), "{error}");
}

#[test]
fn generated_keys_differ_and_read_back() {
    let (one, other) = (Key::generate(), Key::generate());
    assert_ne!(one, other);
    assert_eq!(Keys::parse(&one.expose_hex()).unwrap().to_vec(), [one]);
}

#[test]
fn replacing_reaches_clones_and_an_error_changes_nothing() {
    let keys = Keys::parse(KEY_1).unwrap();
    let clone = keys.clone();
    keys.replace(KEY_2).unwrap();
    keys.replace("junk").unwrap_err();
    assert_eq!(ids(&clone), [ID_2]);
    assert_eq!(format!("{clone:?} {:?}", clone.to_vec()), format!("Keys([{ID_2}]) [Key({ID_2})]"));
}

#[test]
fn a_key_file_may_be_utf_16_and_is_followed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let utf_16 = format!("\u{feff}{KEY_1}\r\n");
    fs::write(&file, utf_16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    let keys = Keys::from_file(file.path()).unwrap();
    assert_eq!(ids(&keys), [ID_1]);

    fs::write(&file, KEY_2).unwrap();
    await_ids(&keys, &[ID_2]);
}

#[test]
fn a_key_file_must_exist_and_be_small() {
    let error = |path: &str| Keys::from_file(path).unwrap_err().to_string();
    assert!(error("no/such.key").starts_with("key file no/such.key: cannot be read"));
    assert!(!error(KEY_1).contains(KEY_1), "a key given as the path is not echoed");

    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, KEY_1.to_owned() + &" ".repeat(64 * 1024 - 64)).unwrap();
    assert_eq!(ids(&Keys::from_file(file.path()).unwrap()), [ID_1]);
    for size in [64 * 1024 + 1, 1 << 36] {
        file.as_file().set_len(size).unwrap();
        assert!(error(file.path().to_str().unwrap()).ends_with("larger than 64 KiB"));
    }
}

#[test]
#[tracing_test::traced_test]
fn each_change_of_keys_is_logged_by_id() {
    let keys = Keys::parse(KEY_1).unwrap();
    assert!(logs_contain(&format!("signing={ID_1}")));
    keys.replace(&format!("{KEY_2},{KEY_1}")).unwrap();
    harmony_support::flush_log();
    assert!(logs_contain(&format!("signing={ID_2} verifying=\"{ID_2}, {ID_1}\"")));
}

#[test]
fn a_slow_rewrite_of_a_key_file_revokes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let paths = ["emptied", "deleted"].map(|name| folder.path().join(name));
    let followed = paths.clone().map(|path| {
        fs::write(&path, KEY_1).unwrap();
        Keys::from_file(path).unwrap()
    });
    fs::write(&paths[0], "").unwrap();
    fs::remove_file(&paths[1]).unwrap();
    std::thread::sleep(Duration::from_secs(2));
    for (keys, path) in followed.iter().zip(paths) {
        assert_eq!(ids(keys), [ID_1]);
        fs::write(path, KEY_2).unwrap();
        await_ids(keys, &[ID_2]);
    }
}
