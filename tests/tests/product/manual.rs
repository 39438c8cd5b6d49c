//! The manual's examples and links. Its Rust examples are doctests of this crate.

use std::fs;
use std::path::PathBuf;

use harmony_budget::Policy;
use harmony_tests::repository;

fn pages() -> Vec<(PathBuf, String)> {
    let files =
        ["", "docs"].into_iter().flat_map(|folder| fs::read_dir(repository(folder)).unwrap());
    let pages = files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension() == Some("md".as_ref()));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn blocks<'a>(text: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    text.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn every_toml_example_is_a_valid_policy() {
    let pages = pages();
    let examples: Vec<_> = pages.iter().flat_map(|(_, text)| blocks(text, "toml")).collect();
    assert!(examples.len() >= 2);
    for example in examples {
        Policy::from_toml(example).unwrap_or_else(|error| panic!("{error}\n{example}"));
    }
}

#[test]
fn every_page_with_rust_is_a_doctest() {
    let doctests = fs::read_to_string(repository("tests/src/manual.rs")).unwrap();
    for (path, _) in pages().iter().filter(|(_, text)| text.contains("```rust")) {
        assert!(
            doctests.contains(&format!("/{}\"", path.file_name().unwrap().display())),
            "{path:?}"
        );
    }
}

#[test]
fn the_protocols_example_is_a_vector() {
    let protocol = fs::read_to_string(repository("protocol.md")).unwrap();
    let example =
        blocks(&protocol, "text").next().unwrap().strip_prefix("X-Harmony-BFF-Visitor: ").unwrap();
    assert!(
        include_str!("../../vectors.json").contains(&format!("\"header\": \"{}\"", example.trim()))
    );
}

#[test]
fn every_link_leads_somewhere() {
    for (path, text) in pages() {
        let links = text.split("](").skip(1).map(|rest| rest.split_once(')').unwrap().0);
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{link} in {path:?}");
            if !anchor.is_empty() {
                let heading = format!("# {}\n", anchor.replace('-', " "));
                assert!(
                    fs::read_to_string(target).unwrap().to_lowercase().contains(&heading),
                    "{link} in {path:?}"
                );
            }
        }
    }
}
