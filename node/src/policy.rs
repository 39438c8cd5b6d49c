//! A policy given as a file or as a JavaScript object.

use harmony_budget::Policy;
use napi::Result;

use crate::error;

/// `source` is the path of a TOML file, or else JSON text.
pub(crate) fn load(source: &str, is_file: bool) -> Result<Policy> {
    if is_file { Policy::from_file(source).map_err(error) } else { from_json(source) }
}

/// JSON text keeps the order of the budgets, which is the order that `RateLimit` lists.
fn from_json(json: &str) -> Result<Policy> {
    let mut json = serde_json::Deserializer::from_str(json);
    let policy: Policy = serde_path_to_error::deserialize(&mut json).map_err(|cause| {
        let problem = cause.inner().to_string();
        // The position is in text that the user never saw.
        let problem = problem.rsplit_once(" at line ").map_or(&*problem, |(problem, _)| problem);
        // A misplaced URL is quoted, password and all.
        let problem = if problem.contains("://") { "a URL does not belong here" } else { problem };
        error(format!("{}: {problem}", cause.path()))
    })?;
    if policy == Policy::new() {
        return Err(error("the policy is empty, so nothing would be limited: add `budgets`"));
    }
    Ok(policy)
}
