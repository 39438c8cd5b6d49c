//! The binary, as an operator runs it.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use harmony_tests::repository;
use serde_json::Value;

const KEY_1: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
const KEY_2: &str = "202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f";
const VARIABLE: &str = "HARMONY_BFF_VISITOR_KEY";

#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

fn run<'a>(keys: &str, arguments: impl IntoIterator<Item = &'a str>, input: &str) -> Ran {
    let mut command = Command::new(env!("CARGO_BIN_EXE_harmony-visitor"));
    // A proxy that is not there: nothing may try to use it.
    command.env_clear().env(VARIABLE, keys).env("HTTP_PROXY", "http://127.0.0.1:0").args(arguments);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    // It may stop reading early.
    let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
}

fn words(keys: &str, line: &str) -> Ran {
    run(keys, line.split(' '), "")
}

/// Runs `command` on files with these contents.
fn on_files(command: &str, contents: &[&str]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> =
        (0..contents.len()).map(|n| format!("{}/file{n}", folder.path().display())).collect();
    paths.iter().zip(contents).for_each(|(path, text)| fs::write(path, text).unwrap());
    let ran = run("", command.split(' ').chain(paths.iter().map(String::as_str)), "");
    let printed = format!("{ran:?}").to_lowercase();
    assert!(!printed.contains(&KEY_1[8..40]) && !printed.contains(&KEY_2[8..40]), "{ran:?}");
    ran
}

#[test]
fn the_demo_shows_the_lock_out_and_the_cure() {
    let ran = words("not even a key", "demo");
    assert_eq!((ran.code, ran.err.as_str()), (0, ""), "{}", ran.out);
    for shown in [
        "429",
        "198.51.100.23, attested",
        "bad_signature",
        "replayed",
        "expired",
        "wrong_route",
        "in the same browser",
    ] {
        assert!(ran.out.contains(shown), "{}", ran.out);
    }
}

#[test]
fn the_vectors_pass() {
    let vectors: Value =
        serde_json::from_slice(&fs::read(repository("tests/vectors.json")).unwrap()).unwrap();
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let joined =
        |list: &Value, by| list.as_array().unwrap().iter().map(text).collect::<Vec<_>>().join(by);
    for case in vectors["sign"].as_array().unwrap() {
        let [address, method, route, at, nonce] =
            ["address", "method", "route", "issued_ms", "nonce"].map(|key| text(&case[key]));
        let line = format!(
            "sign --address {address} --method {method} --route {route} --at {at} --nonce {nonce}"
        );
        assert_eq!(words(&text(&case["key"]), &line).out, text(&case["header"]) + "\n");
    }
    for case in vectors["verify"].as_array().unwrap() {
        let [method, route, at] = ["method", "route", "now_ms"].map(|key| text(&case[key]));
        let line = format!("verify --json --method {method} --route {route} --at {at}");
        let ran =
            run(&joined(&case["keys"], ","), line.split(' '), &joined(&case["headers"], "\n"));
        let printed: Value = serde_json::from_str(&ran.out).unwrap();
        for (key, expected) in case["result"].as_object().unwrap() {
            assert_eq!(&printed[key], expected, "{}", case["name"]);
        }
        assert_eq!(ran.code, i32::from(printed["attested"] == false));
    }
}

#[test]
fn a_new_key_signs_and_verify_explains() {
    let key = words("", "key new").out;
    assert_ne!(key, words("", "key new").out);
    let proof = words(&key, "sign --address 203.0.113.7 --method POST --route /api/login").out;
    let verify =
        |route, input: &str| run(&key, ["verify", "--method", "POST", "--route", route], input);

    let pasted =
        verify("/api/login", &format!("\u{feff} X-Harmony-BFF-Visitor: {}\r\n\r\n", proof.trim()));
    assert!(pasted.code == 0 && pasted.out.starts_with("attested: 203.0.113.7"), "{pasted:?}");
    let stripped = verify("/login", &proof);
    assert!(
        stripped.code == 1
            && stripped.out.contains("signed for POST /api/login, received POST /login")
    );
    assert!(verify("/login", &"x".repeat(20_000_000)).out.contains("malformed"));
}

#[test]
fn bad_usage_and_configuration_exit_with_2() {
    let sign = "sign --address 203.0.113.7 --method POST --route";
    for (keys, line, cause) in [
        ("", format!("{sign} /"), "no key"),
        (&KEY_1[1..], format!("{sign} /"), "63 hex digits"),
        (&KEY_1[1..], "verify --method GET --route /".into(), "63 hex digits"),
        (KEY_1, format!("{sign} /a?b"), "the route"),
        (KEY_1, format!("{sign} / --nonce 00"), "24 lower-case"),
        (KEY_1, format!("{sign} / --at 1000000000000000"), "15 digits"),
        ("", "key rotate".into(), "no key"),
        ("", format!("key check {KEY_1}"), "looks like a key"),
        ("", format!("key ids {KEY_1}"), "looks like a key"),
        ("", format!("check {KEY_1}"), "looks like a key"),
        ("", "check no/such.toml".into(), "no/such.toml"),
    ] {
        let ran = words(keys, &line);
        assert!(ran.code == 2 && ran.out.is_empty() && ran.err.contains(cause), "{ran:?}");
        assert!(!ran.err.contains(&KEY_1[8..40]));
    }
}

#[test]
fn ids_and_rotation() {
    assert_eq!(words(&format!("{KEY_2}, {KEY_1}\n"), "key ids").out, "c17964a5\n1f14d07d\n");
    for old in [KEY_1.to_owned(), format!("{KEY_1},{KEY_2}")] {
        let ran = words(&old.to_uppercase(), "key rotate");
        let new = ran.out.lines().last().unwrap();
        assert_eq!(ran.out, format!("{old},{new}\n{new},{old}\n{new}\n"));
        assert!(new.len() == 64 && ran.err.contains("65 s") && !ran.err.contains(new));
    }
}

#[test]
fn key_check_reads_files_as_people_save_them() {
    for text in [
        format!("{KEY_1}\n"),
        format!("\u{feff}{}\r\n", KEY_1.to_uppercase()),
        format!("\u{feff}{VARIABLE}={KEY_1}\r\nOTHER=1\r\n"),
        format!("OTHER=1\r{VARIABLE}={KEY_1}\rPUBLIC_VISITOR_KEY_ID=1f14d07d\r"),
        format!("# production\n\nexport {VARIABLE}=\"{KEY_1}\" # since May\n"),
        format!("GREETING=hello world\n{VARIABLE} = '{KEY_1}'\nPUBLIC_BUILD={}", "7".repeat(64)),
    ] {
        let ran = on_files("key check", &[&text, KEY_2]);
        assert!(ran.code == 0 && ran.out.contains("file0: ok, 1f14d07d\n"), "{text}: {ran:?}");
    }
}

#[test]
fn key_check_fails_on_a_bad_shared_or_public_key() {
    let set = format!("{VARIABLE}={KEY_1}\n");
    for (first, second, cause) in [
        (format!("{VARIABLE}={}", &KEY_1[1..]), KEY_2.into(), "63 hex digits"),
        (set.clone(), format!("{KEY_2},{}", KEY_1.to_uppercase()), "key 1f14d07d is also in"),
        (format!("PUBLIC_{set}"), KEY_2.into(), "browser"),
        (
            format!("{set}VITE_SECRET={}", KEY_2.to_uppercase()),
            KEY_2.into(),
            "VITE_SECRET holds a key",
        ),
        (format!("{VARIABLE}={KEY_1}, {KEY_2}"), String::new(), "quote a value"),
        (format!("{set}PUBLIC_NOTE=key is {KEY_1}"), KEY_2.into(), "browser"),
        (format!("{set}{VARIABLE}={KEY_2}"), String::new(), "more than once"),
        (format!("{set}{VARIABLE}_FILE=/run/key"), String::new(), "both set"),
        (format!("NOTE=it's\n{set}"), String::new(), "close every quote"),
        (format!("NOTE=it's\nPUBLIC_{set}"), String::new(), "browser"),
        (format!("{set}PUBLIC_X=${VARIABLE}"), String::new(), "browser"),
        (format!("{VARIABLE}=${{UNSET}}"), String::new(), "is not set"),
        (format!("{VARIABLE}S={KEY_1}"), String::new(), "would be ignored"),
        (format!("# env=prod\n{KEY_1}"), String::new(), "not a hex digit"),
        (format!("{}=\n", "Zm9v".repeat(11)), String::new(), "not a hex digit"),
        (set.to_lowercase(), String::new(), "would be ignored"),
    ] {
        let ran = on_files("key check", &[&first, &second]);
        assert!(ran.code == 1 && ran.err.contains(cause), "{first}: {ran:?}");
    }
}

#[test]
fn check_describes_a_policy_or_gives_line_and_cause() {
    let policy = "[budgets.login]\nlimit = 8\nper = '15m'\n";
    let ran = on_files(
        "check",
        &[&format!("{policy}[store]\nurl = 'redis://:hunter2@cache'\nprefix = 'p'")],
    );
    assert!(
        ran.code == 0 && ran.out.contains("8 per 15 minutes") && ran.out.contains("cache:6379"),
        "{ran:?}"
    );
    assert!(!ran.out.contains("hunter2"));
    let ran = on_files("check", &[&policy.replace('8', "0")]);
    assert!(
        ran.code == 1 && ran.err.contains("file0: line 2: budgets.login.limit: 0 is out of range"),
        "{ran:?}"
    );
}

#[test]
fn the_manuals_example_runs() {
    let page = fs::read_to_string(repository("docs/command-line.md")).unwrap();
    let script = page.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_harmony-visitor")).parent().unwrap();
    let output =
        Command::new("/bin/sh").env_clear().env("PATH", folder).args(["-ec", script]).output();
    let printed: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!(printed["address"], "203.0.113.7");
}

#[test]
fn check_warns_once_of_a_route_that_can_hardly_match() {
    let policy = "budgets.users = { limit = 8, per = '1m', routes = ['GET /users/$id'] }";
    let ran = on_files("check", &[policy]);
    assert_eq!((ran.code, ran.err.lines().count()), (0, 1), "{ran:?}");
    assert!(ran.err.contains("budgets.users.routes") && ran.err.contains("as {name}"), "{ran:?}");
}

#[test]
fn key_check_reads_up_to_a_mebibyte() {
    let padded = |bytes: usize| format!("{KEY_1}{}", " ".repeat(bytes - KEY_1.len()));
    assert_eq!(on_files("key check", &[&padded(1 << 20)]).code, 0);
    for bytes in [(1 << 20) + 1, 50 << 20] {
        assert!(on_files("key check", &[&padded(bytes)]).err.contains("larger than 1024 KiB"));
    }
}

#[test]
fn key_check_fails_on_a_key_under_any_other_name() {
    let set = format!("{VARIABLE}={KEY_1}\n");
    for (first, second, name) in [
        (format!("{set}VUE_APP_K={KEY_1}"), "", "VUE_APP_K"),
        (format!("{set}GATSBY_K={KEY_1}"), "", "GATSBY_K"),
        (format!("{set}NEXT_YEARS_BUNDLER_K='{}'", KEY_1.to_uppercase()), "", "NEXT_YEARS"),
        (format!("{set}COPY=${{{VARIABLE}}}"), "", "COPY"),
        (format!("{set}JSON='{{\n\"key\": \"{KEY_1}\"\n}}'"), "", "JSON"),
        (format!("{set}my-key={KEY_1}"), "", "my-key"),
        (format!("ANYTHING={KEY_2}"), KEY_2, "ANYTHING"),
        (format!("ANYTHING=${VARIABLE}"), "", "ANYTHING"),
        (format!("GATSBY_{set}"), "", "GATSBY_HARMONY"),
        (format!("{set}NG_APP_VISITOR_KEY={KEY_2}"), "", "NG_APP_VISITOR_KEY"),
        (format!("VUE_APP_K={KEY_1}"), "", "VUE_APP_K"),
        (format!("GATSBY_K={KEY_1}"), "", "GATSBY_K"),
    ] {
        let ran = on_files("key check", &[&first, second]);
        assert!(ran.code == 1 && ran.err.contains(name), "{first}: {ran:?}");
    }
    for fine in [
        format!("{set}SESSION_SECRET={KEY_2}\n# OLD={KEY_1}"),
        format!("{set}NOTE=\"{VARIABLE} is above\"\nKEY_PATH=${{{VARIABLE}_FILE}}"),
        format!("SESSION_SECRET={KEY_2}"),
        format!("FROM_VAULT={KEY_1}\n{VARIABLE}=${{FROM_VAULT}}"),
    ] {
        assert_eq!(on_files("key check", &[&fine]).code, 0, "{fine}");
    }
}
