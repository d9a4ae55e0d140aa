//! Parses the word in a file name that marks a capture or a render track, as in `a_mic`, `speaker2` or `call4Mic`.

use std::ops::Range;
use std::path::{Path, PathBuf};

const CAPTURE_WORDS: [&str; 2] = ["mic", "microphone"];
const RENDER_WORDS: [&str; 6] = ["speaker", "ref", "reference", "lpb", "loopback", "system"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Capture,
    Render,
}

/// Equal for the files of one recording.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RecordingKey {
    directory: PathBuf,
    /// The lowercase words of the file's stem.
    words: Vec<String>,
}

impl RecordingKey {
    /// The key of the whole stem of `name`.
    pub fn from_name(name: &Path) -> Self {
        Self::new(name, &get_stem(name))
    }

    fn new(name: &Path, stem: &str) -> Self {
        Self {
            directory: name.with_file_name(""),
            words: stem
                .split(|character: char| !character.is_alphanumeric())
                .filter(|word| !word.is_empty())
                .map(str::to_lowercase)
                .collect(),
        }
    }
}

pub struct ParsedName {
    pub role: Option<Role>,
    /// The key without the role word.
    pub key: RecordingKey,
}

/// Takes the last role word between separators, or else the last one between any word boundaries.
pub fn parse_name(name: &Path) -> ParsedName {
    let mut stem = get_stem(name);
    let role_word = [is_separator_boundary, is_word_boundary]
        .into_iter()
        .flat_map(|is_boundary| split_words(&stem, is_boundary).into_iter().rev())
        .find_map(|range| Some((parse_role(&stem[range.clone()])?, range)));
    let role = role_word.map(|(role, range)| {
        stem.replace_range(range, " ");
        role
    });
    ParsedName {
        role,
        key: RecordingKey::new(name, &stem),
    }
}

fn get_stem(name: &Path) -> String {
    name.file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn parse_role(word: &str) -> Option<Role> {
    let word = word.to_lowercase();
    if CAPTURE_WORDS.contains(&word.as_str()) {
        Some(Role::Capture)
    } else {
        RENDER_WORDS
            .contains(&word.as_str())
            .then_some(Role::Render)
    }
}

/// Returns the byte ranges of `stem` between the positions where `is_boundary(previous, remainder)` is true.
fn split_words(stem: &str, is_boundary: fn(char, &str) -> bool) -> Vec<Range<usize>> {
    let mut words = Vec::new();
    let mut start = 0;
    for (index, character) in stem.char_indices() {
        let end = index + character.len_utf8();
        if end == stem.len() || is_boundary(character, &stem[end..]) {
            words.push(start..end);
            start = end;
        }
    }
    words
}

fn is_separator_boundary(previous: char, remainder: &str) -> bool {
    !previous.is_alphanumeric() || !remainder.starts_with(char::is_alphanumeric)
}

/// Also true next to a digit and at a camel-case boundary: `call|4|Mic`, `USB|Mic`.
fn is_word_boundary(previous: char, remainder: &str) -> bool {
    let starts_camel_case_word = remainder
        .strip_prefix(char::is_uppercase)
        .is_some_and(|rest| !previous.is_uppercase() || rest.starts_with(char::is_lowercase));
    !previous.is_alphabetic()
        || !remainder.starts_with(char::is_alphabetic)
        || starts_camel_case_word
}
