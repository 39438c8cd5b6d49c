//! `key check`: the keys of several environments, side by side.

use std::io::Write;
use std::path::{Path, PathBuf};

use harmony_proof::support::{read_text, shown_path};
use harmony_proof::{KEY_FILE_VARIABLE, KEY_VARIABLE, Key, KeyError};
use zeroize::Zeroizing;

use crate::Outcome;

const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// Prefixes under which bundlers copy a variable into the browser's code.
const PUBLIC_PREFIXES: [&str; 6] =
    ["PUBLIC_", "VITE_", "NEXT_PUBLIC_", "NUXT_PUBLIC_", "EXPO_PUBLIC_", "REACT_APP_"];

#[derive(Default)]
struct Environment {
    name: String,
    keys: Vec<Key>,
    /// Variables that reach the browser, with their values in lower case.
    public: Vec<(String, Zeroizing<String>)>,
    problems: Vec<String>,
}

pub(super) fn run(files: &[PathBuf], out: &mut impl Write) -> Outcome {
    let environments = files.iter().map(|path| Environment::read(path));
    let environments = environments.collect::<Result<Vec<_>, _>>()?;
    let mut fine = true;
    for (index, environment) in environments.iter().enumerate() {
        let Environment { name, keys, problems, .. } = environment;
        let mut problems = problems.clone();
        problems.extend(environment.shared_with(&environments[..index]));
        problems.extend(environment.published(&environments));

        for problem in &problems {
            eprintln!("{name}: {problem}");
        }
        let ids: Vec<_> = keys.iter().map(|key| key.id().to_string()).collect();
        match (problems.is_empty(), ids.is_empty()) {
            (false, _) => fine = false,
            (true, true) => writeln!(out, "{name}: no key")?,
            (true, false) => writeln!(out, "{name}: ok, {}", ids.join(", "))?,
        }
    }
    Ok(fine)
}

impl Environment {
    fn read(path: &Path) -> Result<Self, String> {
        let name = shown_path(path);
        let text = read_text(path, MAX_FILE_BYTES).map_err(|cause| format!("{name}: {cause}"))?;
        let mut environment = Self { name, ..Self::default() };
        // A key file never has an equals sign, and a `.env` file always does.
        if text.contains('=') {
            environment.read_variables(&text);
        } else {
            environment.take_keys(Key::parse_list(&text));
        }
        Ok(environment)
    }

    fn read_variables(&mut self, text: &str) {
        let (mut values, mut names_file) = (Vec::new(), false);
        for variable in dotenvy::from_read_iter(text.as_bytes()) {
            let (name, value) = match variable {
                Ok((name, value)) => (name, Zeroizing::new(value)),
                // Another program's odd line is no concern of ours, unless a key is in it. The
                // error does not say whose line it was, so it may have been a public one.
                Err(dotenvy::Error::LineParse(unread, _)) => {
                    let unread = Zeroizing::new(Zeroizing::new(unread).to_lowercase());
                    self.public.push(("a line that cannot be read".into(), unread));
                    continue;
                }
                Err(_) => continue,
            };
            if name == KEY_VARIABLE {
                values.push(value);
            } else if name == KEY_FILE_VARIABLE {
                names_file = !value.is_empty();
            } else if name.eq_ignore_ascii_case(KEY_VARIABLE) {
                self.problems.push(format!("{name} would be ignored: write {KEY_VARIABLE}"));
            } else if is_public(&name) {
                self.public.push((name, Zeroizing::new(value.to_lowercase())));
            }
        }
        if values.len() < text.lines().filter(|line| sets_key(line)).count() {
            return self.problems.push(format!(
                "the line with {KEY_VARIABLE} cannot be read: quote a value that has spaces, and \
                 close every quote on it and above it"
            ));
        }
        values.dedup();
        match &values[..] {
            [] => {}
            [value] if names_file && !value.is_empty() => {
                self.take_keys(Err(KeyError::BothVariables))
            }
            [value] => self.take_keys(Key::parse_list(value)),
            _ => self.problems.push(format!(
                "{KEY_VARIABLE} is set more than once, and loaders differ on which wins: keep one"
            )),
        }
    }

    fn take_keys(&mut self, keys: Result<Vec<Key>, KeyError>) {
        match keys {
            Ok(keys) => self.keys = keys,
            Err(error) => self.problems.push(error.to_string()),
        }
    }

    fn shared_with<'a>(&'a self, others: &'a [Self]) -> impl Iterator<Item = String> {
        self.keys.iter().filter_map(|key| {
            let other = others.iter().find(|other| other.keys.contains(key))?;
            Some(format!(
                "key {} is also in {}: give each environment its own",
                key.id(),
                other.name
            ))
        })
    }

    fn published<'a>(&'a self, all: &'a [Self]) -> impl Iterator<Item = String> {
        let leaks = |(name, value): &&(String, Zeroizing<String>)| {
            let mut keys = all.iter().flat_map(|environment| &environment.keys);
            (name.to_uppercase().contains("VISITOR_KEY") && !value.is_empty())
                || keys.any(|key| value.contains(key.expose_hex().as_str()))
        };
        self.public.iter().filter(leaks).map(|(name, _)| {
            format!(
                "{name} holds a key, which may reach the browser: remove it, and replace the key"
            )
        })
    }
}

fn is_public(name: &str) -> bool {
    let name = name.to_uppercase();
    PUBLIC_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn sets_key(line: &str) -> bool {
    let mut words = line.split([' ', '\t', '=', ':']).filter(|word| !["", "export"].contains(word));
    words.next() == Some(KEY_VARIABLE)
}
