//! What a request target can mean.

use super::spelling;

/// The path of a request target as it was sent, without scheme, host, query or fragment.
pub(crate) fn path_of(target: &str) -> &str {
    let end = target.bytes().position(|byte| matches!(byte, b'?' | b'#'));
    let target = &target[..end.unwrap_or(target.len())];
    if target.starts_with('/') {
        return target;
    }
    match target.split_once("://") {
        Some((_, rest)) => rest.find(['/', '\\']).map_or("/", |start| &rest[start..]),
        None => target,
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Target<'a> {
    /// A path that is its own normal form, as most are.
    Plain(&'a str),
    /// A path with escapes or capitals, and its normal forms.
    Respelled { path: &'a str, readings: Vec<String> },
    /// What honest clients do not send. Any part of this text may be taken for the path.
    Ambiguous(&'a str),
}

impl<'a> Target<'a> {
    pub(super) fn read(target: &'a str) -> Self {
        let path = if target.starts_with('/') {
            // Not cut at `#`, which only some routers take for the end.
            before(target, '?')
        } else if has_clear_origin(target) {
            path_of(target)
        } else {
            return Self::Ambiguous(target);
        };
        if is_plain(path) {
            return Self::Plain(path);
        }
        readings(path).map_or(Self::Ambiguous(path), |readings| Self::Respelled { path, readings })
    }
}

/// Whether `target` is an HTTP URL in which every parser finds the same path.
fn has_clear_origin(target: &str) -> bool {
    let Some((scheme, rest)) = target.split_once("://") else { return false };
    // Fastify ends the host at the first slash, even one in the query.
    let authority = if rest.contains('/') { before(rest, '/') } else { before(rest, '?') };
    let without_port = authority.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(':');
    let host = without_port.unwrap_or(authority);
    let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte)),
    };
    ["http", "https"].iter().any(|http| scheme.eq_ignore_ascii_case(http))
        && (is_host && !host.is_empty() && !target.contains('#'))
}

/// A quick test that [`readings`] would give the path back. It may say no to such a path.
fn is_plain(path: &str) -> bool {
    let path = path.as_bytes();
    // No early exit, so that it compiles to vector instructions.
    !path.iter().zip(path.iter().skip(1)).fold(false, |found, (&before, &byte)| {
        found
            | matches!(byte, 0..=b' ' | b'#' | b'%' | b';' | b'\\' | b'A'..=b'Z' | 0x7f..)
            | ((before == b'/') & matches!(byte, b'/' | b'.'))
    })
}

/// The normal forms of a path, or `None` if it is ambiguous.
///
/// Honest clients do escape delimiters, as in `/projects/a%2Fb`. Some routers decode such a path
/// before they split it and some after, which makes two readings. Behind a proxy that decodes, it
/// may also end at what was an escaped `;`, `?` or `#`.
fn readings(path: &str) -> Option<Vec<String>> {
    let decoded = spelling::decode(path);
    let pieces = || decoded.split(['/', '\\']).map(|piece| before(piece, ';').trim());
    let is_ambiguous = path.contains([';', '\\', '#'])
        || path.contains("//")
        || decoded.contains(char::is_control)
        || spelling::has_escape(&decoded)
        // The start of a host name.
        || decoded.starts_with("//")
        || decoded.starts_with("/\\")
        || pieces().any(|piece| matches!(before(before(piece, '?'), '#'), "." | ".."));
    if is_ambiguous {
        return None;
    }
    if !path.contains(['%', ' ']) {
        return Some(vec![decoded]);
    }
    let split_first: Vec<_> = path.split('/').map(spelling::segment).collect();
    let decoded_first: Vec<_> = pieces().collect();
    let cut_short = decoded.find([';', '?', '#']).map(|end| decoded[..end].replace('\\', "/"));
    Some([split_first.join("/"), decoded_first.join("/")].into_iter().chain(cut_short).collect())
}

fn before(text: &str, end: char) -> &str {
    text.split_once(end).map_or(text, |(before, _)| before)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_requests_need_no_decoding() {
        for path in ["/", "/login", "/fr/a-b/c.json", "/a/"] {
            assert_eq!(Target::read(&format!("{path}?Q=%2F")), Target::Plain(path));
        }
    }

    #[test]
    fn the_path_is_as_sent() {
        for (target, path) in [
            ("/A//%62?c#d", "/A//%62"),
            ("/a#b?c", "/a"),
            ("//host/a", "//host/a"),
            ("/a/http://host/b", "/a/http://host/b"),
            ("HTTP://host:80/a?b", "/a"),
            ("http://host?/a", "/"),
            ("*", "*"),
            ("", ""),
        ] {
            assert_eq!(path_of(target), path);
        }
    }
}
