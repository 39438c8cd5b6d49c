//! The ways in which routers read a path before they match it.
//!
//! Every reading decodes escapes, ignores letter case, and drops doubled and trailing slashes.
//! Routers differ on the rest, so a path that raises any of these questions is read each way:
//! - whether the empty segment in `//` can fill a parameter, as it does in axum;
//! - whether `%2F` and `\` separate segments, and `;` ends one;
//! - whether `..` is resolved, and if so before or after doubled slashes are merged.

use percent_encoding::percent_decode_str;

pub(super) fn is_normal_method(method: &str) -> bool {
    method != "HEAD" && !method.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// A quick test that no reading differs from the path. It may say no to a normal path.
#[inline]
pub(super) fn is_normal_path(path: &str) -> bool {
    let path = path.as_bytes();
    // No early exit, so that it compiles to vector instructions.
    let odd = path.iter().zip(path.iter().skip(1)).fold(false, |odd, (&before, &byte)| {
        odd | matches!(byte, b'%' | b'\\' | b';' | b'A'..=b'Z' | 0x80..)
            | ((before == b'/') & matches!(byte, b'/' | b'.'))
    });
    !odd && path.starts_with(b"/") && (path.len() == 1 || !path.ends_with(b"/"))
}

/// Calls `visit` with each normal reading of `path`: eight at most.
pub(super) fn readings(path: &str, mut visit: impl FnMut(&str)) {
    let decoded = decode(path);
    // Unless an escape hides a slash, decoding the whole is the same as decoding each segment.
    let strict: Vec<String>;
    let segments: Vec<&str> = if decoded.matches('/').count() == path.matches('/').count() {
        decoded.split('/').collect()
    } else {
        strict = path.split('/').map(segment).collect();
        strict.iter().map(String::as_str).collect()
    };
    read_each_way(&segments, &mut visit);

    let without_parameters = |segment| str::split(segment, ';').next().unwrap_or_default();
    let loose: Vec<&str> = decoded.split(['/', '\\']).map(without_parameters).collect();
    if loose != segments {
        read_each_way(&loose, &mut visit);
    }
}

/// One segment in normal form. A slash in it stays escaped.
pub(super) fn segment(text: &str) -> String {
    decode(text).replace('/', "%2f")
}

/// Braces stay escaped, because they would be syntax in a pattern.
fn decode(text: &str) -> String {
    let decoded = percent_decode_str(text).decode_utf8_lossy().to_lowercase();
    if decoded.contains(['{', '}']) {
        return decoded.replace('{', "%7b").replace('}', "%7d");
    }
    decoded
}

fn read_each_way(segments: &[&str], visit: &mut impl FnMut(&str)) {
    visit(&join(segments));
    if let [first, inner @ .., last] = segments
        && inner.contains(&"")
    {
        // No literal holds a brace, so only a parameter matches one.
        let filled = inner.iter().map(|&segment| if segment.is_empty() { "{" } else { segment });
        visit(&join(&[*first].into_iter().chain(filled).chain([*last]).collect::<Vec<_>>()));
    }
    if segments.iter().any(|segment| matches!(*segment, "." | "..")) {
        let all = segments.iter().copied();
        visit(&join(&resolve_dots(all.clone())));
        visit(&join(&resolve_dots(all.filter(|segment| !segment.is_empty()))));
    }
}

fn resolve_dots<'a>(segments: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut kept = Vec::new();
    for segment in segments {
        match segment {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    kept
}

fn join(segments: &[&str]) -> String {
    let mut path = String::new();
    for segment in segments.iter().filter(|segment| !segment.is_empty()) {
        path.extend(["/", segment]);
    }
    if path.is_empty() { "/".into() } else { path }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_requests_skip_the_slow_path() {
        assert!(is_normal_method("POST"));
        assert!(["/", "/login", "/fr/a-b/c.json"].into_iter().all(is_normal_path));
        assert!(
            !["", "a", "/a/", "//a", "/.", "/A", "/AB", "/%61"].into_iter().any(is_normal_path)
        );
    }
}
