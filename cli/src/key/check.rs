//! `key check`: the keys of several environments, side by side.

use std::io::Write;
use std::path::PathBuf;

use harmony_proof::KEY_VARIABLE;
use harmony_support::may_hold_key;

use super::environment::Environment;
use crate::Outcome;

pub(super) fn run(files: &[PathBuf], out: &mut impl Write) -> Outcome {
    let environments = files.iter().map(|path| Environment::read(path));
    let environments = environments.collect::<Result<Vec<_>, _>>()?;
    let mut fine = true;
    for (index, environment) in environments.iter().enumerate() {
        let Environment { name, keys, problems, names_key_file, .. } = environment;
        let mut problems = problems.clone();
        problems.extend(shared(environment, &environments[..index]));
        problems.extend(published(environment, &environments));

        let ids: Vec<_> = keys.iter().map(|key| key.id().to_string()).collect();
        if !problems.is_empty() {
            problems.iter().for_each(|problem| eprintln!("{name}: {problem}"));
            fine = false;
        } else if *names_key_file {
            writeln!(out, "{name}: names a key file, which is checked only if you list it too")?;
        } else if ids.is_empty() {
            writeln!(out, "{name}: no key, so every request there falls back")?;
        } else {
            writeln!(out, "{name}: ok, {}", ids.join(", "))?;
        }
    }
    Ok(fine)
}

fn shared(environment: &Environment, others: &[Environment]) -> impl Iterator<Item = String> {
    environment.keys.iter().filter_map(|key| {
        let other = others.iter().find(|other| other.keys.contains(key))?;
        Some(format!("key {} is also in {}: give each environment its own", key.id(), other.name))
    })
}

fn published(environment: &Environment, all: &[Environment]) -> Option<String> {
    let keys = || all.iter().flat_map(|environment| &environment.keys);
    let (name, _) = environment.public.iter().find(|(_, text)| {
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.any(|word| word.ends_with(KEY_VARIABLE))
            || (text.contains("VISITOR_KEY") && may_hold_key(text))
            || keys().any(|key| text.to_lowercase().contains(key.expose_hex().as_str()))
    })?;
    Some(format!(
        "{name} holds a key, which would reach the browser: remove it, and replace the key"
    ))
}
