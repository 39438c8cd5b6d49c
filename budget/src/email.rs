//! Which spellings of an email share a counter.
//!
//! A database finds one account under many spellings, and each would be a fresh budget. MySQL's
//! usual collations compare the primary weights of the Unicode Collation Algorithm (UTS #10), so
//! each character is replaced by the first one that weighs the same. The weights themselves
//! change with Unicode's version, so they stay out of the result.

use std::borrow::Cow;
use std::collections::HashMap;
use std::iter;
use std::sync::LazyLock;

use icu_collator::options::{CollatorOptions, Strength};
use icu_collator::{Collator, CollatorBorrowed, CollatorPreferences};
use icu_normalizer::DecomposingNormalizerBorrowed;
use icu_properties::CodePointSetData;
use icu_properties::props::DefaultIgnorableCodePoint;
use smallvec::SmallVec;

/// One character can decompose into 18, so folding stops here, far past any address's 254 bytes.
const MAX_FOLDED_CHARS: usize = 1024;

/// The end of the kana, which follow the alphabets. Later scripts have next to no variants that
/// decomposing and lower-casing leave.
const LAST_LETTER: char = '\u{30ff}';

static ALPHABET: LazyLock<Alphabet> = LazyLock::new(Alphabet::new);

/// The spelling that `email` is counted under: trimmed, and without differences of case, width,
/// accents or characters that do not show. Printable ASCII is only trimmed and lower-cased.
pub(crate) fn fold(email: &str) -> Cow<'_, str> {
    let email = email.trim();
    if !email.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        fold_unicode(email).into()
    } else if email.bytes().any(|byte| byte.is_ascii_uppercase()) {
        email.to_ascii_lowercase().into()
    } else {
        email.into()
    }
}

fn fold_unicode(email: &str) -> String {
    let invisible = CodePointSetData::new::<DefaultIgnorableCodePoint>();
    let nfkd = DecomposingNormalizerBorrowed::new_nfkd();
    let folded: String = (email.chars())
        .filter(|&c| !invisible.contains(c) && !weigh(&ALPHABET.collator, c).is_empty())
        // One at a time, because a run of marks would be buffered and sorted.
        .flat_map(|c| nfkd.normalize_iter(iter::once(c)))
        .flat_map(|c| ALPHABET.respell(c))
        .flat_map(char::to_lowercase)
        .skip_while(|c| c.is_whitespace())
        .take(MAX_FOLDED_CHARS)
        .collect();
    folded.trim_end().into()
}

type Weights = SmallVec<[u8; 8]>;
type Spelling = SmallVec<[char; 4]>;

struct Alphabet {
    collator: CollatorBorrowed<'static>,
    first_with: HashMap<Weights, char>,
}

impl Alphabet {
    fn new() -> Self {
        let mut options = CollatorOptions::default();
        options.strength = Some(Strength::Primary);
        let collator = Collator::try_new(CollatorPreferences::default(), options)
            .expect("the root collation is compiled in");
        // Backwards, so that the first character with each weight is the one that stays.
        let letters = ('\0'..=LAST_LETTER).rev();
        let first_with = letters.map(|c| (weigh(&collator, c), c)).collect();
        Self { collator, first_with }
    }

    /// Nothing for an accent, `o` for `ø`, `ae` for `æ`. The vowel signs of Indic scripts and of
    /// Thai have weights of their own, and stay.
    fn respell(&self, c: char) -> Spelling {
        match c {
            // Its capital is `I`, and `utf8mb4_general_ci` compares capitals.
            'ı' => Spelling::from_slice(&['i']),
            // It weighs nothing after an `l`, where decomposing `ŀ` puts it.
            '·' => Spelling::new(),
            // As `utf8mb4_unicode_ci` and `utf8mb4_unicode_520_ci` weigh them, by older Unicode.
            '\u{6de}' | '\u{108d}' => Spelling::new(),
            '\u{9f4}'..='\u{9f7}' => char::from_digit(c as u32 - 0x9f3, 10).into_iter().collect(),
            _ => self.spell(&weigh(&self.collator, c)).unwrap_or(Spelling::from_slice(&[c])),
        }
    }

    /// No weight begins with another, so there is one way at most to take them apart.
    fn spell(&self, mut weights: &[u8]) -> Option<Spelling> {
        let mut spelling = Spelling::new();
        while !weights.is_empty() {
            let (letter, rest) = (1..=weights.len())
                .find_map(|end| Some((*self.first_with.get(&weights[..end])?, &weights[end..])))?;
            spelling.push(letter);
            weights = rest;
        }
        Some(spelling)
    }
}

fn weigh(collator: &CollatorBorrowed<'_>, c: char) -> Weights {
    let mut weights = Weights::new();
    let Ok(()) = collator.write_sort_key_to(c.encode_utf8(&mut [0; 4]), &mut weights);
    weights
}
