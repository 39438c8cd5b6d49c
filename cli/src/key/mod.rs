//! `key`. Only `new` and `rotate` ever print one.

mod check;
mod environment;
mod variable;

use std::io::Write;
use std::path::PathBuf;

use clap::Subcommand;
use harmony_proof::{Key, Keys, SignError};
use harmony_support::write_stderr;

use crate::Outcome;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Print a new key
    New,
    /// Print each configured key's id, the signing key first
    Ids,
    /// Print the three values of a rotation to a new key
    Rotate,
    /// Fail on a bad key, a key in two environments, or a key in any other variable
    Check {
        /// .env files or key files, one per environment
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
}

impl Command {
    pub(crate) fn run(self, out: &mut impl Write) -> Outcome {
        match self {
            Self::New => writeln!(out, "{}", *Key::generate().expose_hex())?,
            Self::Ids => configured()?.iter().try_for_each(|key| writeln!(out, "{}", key.id()))?,
            Self::Rotate => rotate(&configured()?, out)?,
            Self::Check { files } => return check::run(&files, out),
        }
        Ok(true)
    }
}

fn configured() -> Result<Vec<Key>, Box<dyn std::error::Error>> {
    let keys = Keys::from_env()?.to_vec();
    if keys.is_empty() { Err(SignError::NoKey.into()) } else { Ok(keys) }
}

/// Every old key stays until the last step, since a signer may still be using any of them.
fn rotate(old: &[Key], out: &mut impl Write) -> std::io::Result<()> {
    let new = [Key::generate()];
    for keys in [[old, &new].concat(), [&new, old].concat(), new.to_vec()] {
        let keys: Vec<_> = keys.iter().map(Key::expose_hex).collect();
        let keys: Vec<_> = keys.iter().map(|key| key.as_str()).collect();
        writeln!(out, "{}", keys.join(","))?;
    }
    write_stderr(format!(
        "Set HARMONY_BFF_VISITOR_KEY, or the key file, to each line in turn. Roll a line out to every\n\
         BFF and every backend, in any order, before you start on the next.\n  \
         1. Backends learn the new key, {new}.\n  \
         2. BFFs sign with it.\n  \
         3. At least 65 s after step 2 has finished: the old key is dropped.\n",
        new = new[0].id()
    ));
    Ok(())
}
