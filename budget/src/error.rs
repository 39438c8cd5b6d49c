//! What can be wrong with a policy.

use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use harmony_support::shown_path;

/// A mistake in a policy. Displays where it is, its cause and its cure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyError {
    pub(crate) file: Option<PathBuf>,
    pub(crate) line: Option<usize>,
    /// The keys that lead to the setting, outermost first.
    pub(crate) keys: Vec<String>,
    /// Which entry, if the setting is a list.
    pub(crate) entry: Option<usize>,
    problem: String,
}

impl PolicyError {
    /// The line of the TOML text, from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// `problem` is the cause, a colon, then the cure.
    pub(crate) fn new(problem: impl Into<String>) -> Self {
        Self { file: None, line: None, keys: Vec::new(), entry: None, problem: problem.into() }
    }

    pub(crate) fn at(key: &str, problem: impl Into<String>) -> Self {
        Self::new(problem).under(key)
    }

    pub(crate) fn under(mut self, key: &str) -> Self {
        self.keys.insert(0, key.into());
        self
    }

    pub(crate) fn entry(mut self, index: usize) -> Self {
        self.entry = Some(index);
        self
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{}: ", shown_path(file))?;
        }
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if !self.keys.is_empty() {
            write!(f, "{}: ", self.keys.join(".").escape_debug())?;
        }
        f.write_str(&self.problem)
    }
}

impl std::error::Error for PolicyError {}

pub(crate) fn within(key: &str, value: u32, range: RangeInclusive<u32>) -> Result<(), PolicyError> {
    if range.contains(&value) {
        return Ok(());
    }
    let (least, most) = range.into_inner();
    let problem = format!("{value} is out of range: write a number from {least} to {most}");
    Err(PolicyError::at(key, problem))
}
