//! Taking the spelling out of a path. Routes and requests go through the same steps.

use percent_encoding::percent_decode_str;

/// How many of a last segment's dots may be where its suffix begins.
const MAX_DOTS: usize = 8;

/// With escapes decoded once, and letter case folded.
pub(super) fn decode(text: &str) -> String {
    fold_case(&percent_decode_str(text).decode_utf8_lossy())
}

/// One segment, decoded. A slash in it stays escaped.
pub(super) fn segment(text: &str) -> String {
    decode(text).replace('/', "%2f")
}

pub(super) fn has_escape(text: &str) -> bool {
    text.as_bytes().windows(3).any(|bytes| last_escape(bytes).is_some())
}

/// The runs of letters, digits, `-` and `_` that are left when no escape is, however nested.
pub(super) fn words(text: &str) -> Vec<String> {
    let mut decoded = Vec::with_capacity(text.len());
    // URL parsers skip these three, even inside a word.
    for byte in text.bytes().filter(|byte| !b"\t\n\r".contains(byte)) {
        decoded.push(byte);
        // Each turn takes two bytes away, so depth costs no more than length.
        while let Some(byte) = last_escape(&decoded) {
            decoded.truncate(decoded.len() - 3);
            decoded.push(byte);
        }
    }
    let decoded = fold_case(&String::from_utf8_lossy(&decoded));
    let words = decoded.split(|c: char| !c.is_alphanumeric() && !matches!(c, '-' | '_'));
    words.filter(|word| !word.is_empty()).map(String::from).collect()
}

/// `path` without each suffix of its last segment: `/a` and `/a.tar` for `/a.tar.gz`.
pub(super) fn stems(path: &str) -> impl Iterator<Item = &str> {
    let bytes = path.trim_end_matches('/').as_bytes();
    let last = bytes.iter().rposition(|&byte| byte == b'/').map_or(0, |slash| slash + 1);
    // A leading dot, as in `.env`, begins no suffix.
    let dots = (last + 1..bytes.len()).filter(|&at| bytes[at] == b'.');
    dots.take(MAX_DOTS).map(|dot| &path[..dot])
}

/// By way of the capital, since to Java and .NET `ı` and `ſ` can be `i` and `s`.
fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars().flat_map(char::to_uppercase).filter_map(|c| c.to_lowercase().next()).collect()
}

/// The byte that `bytes` ends in, if it ends in an escape.
fn last_escape(bytes: &[u8]) -> Option<u8> {
    let &[b'%', high, low] = bytes.last_chunk()? else { return None };
    let digit = |byte| char::from(byte).to_digit(16);
    u8::try_from(digit(high)? * 16 + digit(low)?).ok()
}
