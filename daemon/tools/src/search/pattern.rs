//! The user's pattern, compiled, and the record for a line that it matches.

use grep_matcher::{Captures, LineMatchKind, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use pi_env_common::failure::{Outcome, invalid};
use pi_env_protocol::tools::search::{Match, Search};

/// The longest pattern, and the longest replacement.
const MAX_PATTERN_BYTES: usize = 16 * 1024;
/// Of a longer line, only this much is reported.
const MAX_TEXT_BYTES: usize = 4096;
/// How much of a long line is reported before its first match.
const LEAD_BYTES: usize = 256;
/// A line whose replacements would be larger than this has none.
const MAX_REPLACEMENT_BYTES: usize = 64 * 1024;

/// Each thread has its own clone, so that they do not share the matcher's caches.
#[derive(Clone)]
pub struct Pattern {
    matcher: RegexMatcher,
    whole_word: bool,
    /// As `Captures::interpolate` takes it.
    replacement: Option<String>,
}

impl Pattern {
    /// Fails with `EINVAL`, and a message that points at the fault.
    pub fn new(request: &Search) -> Outcome<Self> {
        let Search { pattern, regex, replacement, .. } = request;
        if pattern.is_empty() || pattern.contains('\n') {
            return Err(invalid("the pattern must be one line, and not empty"));
        }
        if pattern.len().max(replacement.as_ref().map_or(0, String::len)) > MAX_PATTERN_BYTES {
            return Err(invalid("a pattern or a replacement may have 16 KiB at most"));
        }
        if *regex {
            // The matcher wraps the pattern in a group. That would show in its message, and would make `a)(b` valid.
            let parsed = regex_syntax::ParserBuilder::new().utf8(false).build().parse(pattern);
            parsed.map_err(|error| invalid(&error.to_string()))?;
        }
        let mut source = if *regex { pattern.clone() } else { regex_syntax::escape(pattern) };
        if request.whole_word {
            // Unicode's word boundary never matches beside invalid UTF-8. So the matcher looks for ASCII's, and
            // `is_wanted` checks the other letters.
            source = format!(r"(?-u:\b{{start-half}})(?:{source})(?-u:\b{{end-half}})");
        }
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(!request.case_sensitive)
            .multi_line(true)
            .crlf(true)
            .line_terminator(Some(b'\n'))
            .build(&source)
            .map_err(|error| {
                invalid(&format!("cannot search for this pattern, which must match within one line: {error}"))
            })?;
        let replacement = replacement.as_ref().map(|text| if *regex { text.clone() } else { text.replace('$', "$$") });
        Ok(Self { matcher, whole_word: request.whole_word, replacement })
    }

    /// A position in the first of these lines that may match. No earlier line does.
    pub fn candidate(&self, lines: &[u8]) -> Option<usize> {
        // With `\A` or `\z` in the pattern, the matcher must be given each line by itself.
        if self.matcher.line_terminator().is_none() {
            return Some(0);
        }
        let (LineMatchKind::Confirmed(at) | LineMatchKind::Candidate(at)) =
            self.matcher.find_candidate_line(lines).ok()??;
        Some(at)
    }

    /// Where the first match in `line` starts, from `from` on.
    pub fn first(&self, line: &[u8], mut from: usize) -> Option<usize> {
        while from <= line.len() {
            let found = self.matcher.find_at(line, from).ok()??;
            if self.is_wanted(line, found) {
                return Some(found.start());
            }
            from = found.start() + 1;
        }
        None
    }

    /// Whether a match is not a part of a longer word, where that matters.
    fn is_wanted(&self, line: &[u8], found: grep_matcher::Match) -> bool {
        let is_word_at = |position: usize| {
            let bytes = &line[position..(position + 4).min(line.len())];
            let first = bytes.utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
            first.is_some_and(regex_syntax::is_word_character)
        };
        let follows_word = || found.start().checked_sub(1).is_some_and(|before| is_word_at(char_start(line, before)));
        !self.whole_word || !(follows_word() || is_word_at(found.end()))
    }

    /// The record for a line whose first match starts at `first`, without its path and number. If `line` is only a
    /// part of the line, `offset` is where it starts.
    pub fn describe(&self, line: &[u8], first: usize, offset: Option<usize>) -> Match {
        let is_cut = offset.is_some() || line.len() > MAX_TEXT_BYTES;
        let start = if is_cut { char_start(line, first.saturating_sub(LEAD_BYTES)) } else { 0 };
        let end = char_start(line, (start + MAX_TEXT_BYTES).min(line.len()));
        let mut found = Match {
            text: String::from_utf8_lossy(&line[start..end]).into_owned(),
            offset: is_cut.then(|| offset.unwrap_or(0) + utf16_length(&line[..start])),
            replacements: self.replacement.as_ref().map(|_| Vec::new()),
            ..Match::default()
        };

        let (mut counted_bytes, mut column, mut replaced_bytes) = (start, 0, 0);
        let mut column_of = |position: usize| {
            let position = char_start(line, position.min(end)).max(counted_bytes);
            column += utf16_length(&line[counted_bytes..position]);
            counted_bytes = position;
            column
        };
        let _ = self.matcher.find_iter_at(line, first, |range| {
            if is_cut && range.start() >= end && !found.ranges.is_empty() {
                return false;
            }
            // The matcher works on bytes, so it also finds empty matches inside a character.
            if range.is_empty() && char_start(line, range.start()) != range.start() {
                return true;
            }
            if !self.is_wanted(line, range) {
                return true;
            }
            found.ranges.push([column_of(range.start()), column_of(range.end())]);
            if let Some(replacements) = &mut found.replacements {
                replacements.push(self.expand(line, range.start()));
                replaced_bytes += replacements.last().map_or(0, String::len);
                found.replacements.take_if(|_| replaced_bytes > MAX_REPLACEMENT_BYTES);
            }
            true
        });
        found
    }

    /// The replacement for the match that starts at `start`.
    fn expand(&self, line: &[u8], start: usize) -> String {
        let mut expanded = Vec::new();
        if let (Some(replacement), Ok(mut groups)) = (&self.replacement, self.matcher.new_captures()) {
            let _ = self.matcher.captures_at(line, start, &mut groups);
            groups.interpolate(|name| self.matcher.capture_index(name), line, replacement.as_bytes(), &mut expanded);
        }
        String::from_utf8_lossy(&expanded).into_owned()
    }
}

/// The start of the character that `position` is in. A byte that belongs to no character stands for itself.
pub fn char_start(bytes: &[u8], position: usize) -> usize {
    let is_continuation = |at: usize| bytes.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    let Some(lead) = (position.saturating_sub(3)..=position).rfind(|at| !is_continuation(*at)) else { return position };
    let width = bytes[lead..(lead + 4).min(bytes.len())]
        .utf8_chunks()
        .next()
        .map_or(0, |chunk| chunk.valid().chars().next().map_or(chunk.invalid().len(), char::len_utf8));
    if lead + width > position { lead } else { position }
}

/// The length of these bytes as a JavaScript string, in which each invalid sequence is one U+FFFD.
pub fn utf16_length(bytes: &[u8]) -> usize {
    if bytes.is_ascii() {
        return bytes.len();
    }
    bytes
        .utf8_chunks()
        .map(|chunk| chunk.valid().encode_utf16().count() + usize::from(!chunk.invalid().is_empty()))
        .sum()
}
