//! Headers, as they cross to and from JavaScript.

use http::{HeaderMap, HeaderName, HeaderValue};
use napi_derive::napi;

/// Names and values, with one line for each name.
#[napi]
pub type Lines = Vec<(String, String)>;

/// From `rawHeaders`: names and values in turn, with repeated lines kept apart.
pub(crate) fn from_raw(raw: &[String]) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for [name, value] in raw.as_chunks().0 {
        // HTTP/2's pseudo-headers end here.
        let Ok(name) = name.parse::<HeaderName>() else { continue };
        // An unreadable line must still count as one, or it would uncover the line before it.
        let value = value.parse().unwrap_or(HeaderValue::from_static("?"));
        if headers.try_append(name, value).is_err() {
            return HeaderMap::new();
        }
    }
    headers
}

/// From the lines of one header.
pub(crate) fn of(name: HeaderName, lines: impl IntoIterator<Item = String>) -> HeaderMap {
    lines
        .into_iter()
        .filter_map(|line| Some((name.clone(), line.into_bytes().try_into().ok()?)))
        .collect()
}

pub(crate) fn lines(headers: &HeaderMap) -> Lines {
    let joined = |name| headers.get_all(name).iter().map(text).collect::<Vec<_>>().join(", ");
    headers.keys().map(|name| (name.to_string(), joined(name))).collect()
}

pub(crate) fn text(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).into_owned()
}
