//! OSC sequences: titles, hyperlinks and colours.

use super::Terminal;
use crate::palette::{Entry, parse_colour};
use crate::scanner::Shown;

/// A longer title is cut.
const MAX_TITLE_CHARS: usize = 1024;
/// The text of a longer link is kept without it.
const MAX_LINK_BYTES: usize = 4096;

impl Terminal {
    pub(super) fn handle_osc(&mut self, text: &str, answers: &mut Vec<u8>) -> Shown {
        let (command, argument) = text.split_once(';').unwrap_or((text, ""));
        let title = || argument.chars().take(MAX_TITLE_CHARS).collect::<String>();
        let mut fields = argument.split(';');
        match number(command) {
            Some(0) => (self.title, self.icon_name) = (title(), title()),
            Some(1) => self.icon_name = title(),
            Some(2) => self.title = title(),
            Some(8) => self.set_link(argument),
            Some(4) => {
                let pairs = std::iter::from_fn(|| fields.next().zip(fields.next()));
                let requests = pairs.filter_map(|(index, colour)| Some((Entry::Indexed(number(index)?), colour)));
                return self.set_or_report_colours(requests, answers);
            }
            // Further fields are for the following commands.
            Some(first @ 10..=12) => {
                return self.set_or_report_colours((first..=12).map(Entry::Special).zip(fields), answers);
            }
            Some(104) if argument.is_empty() => self.palette.retain(|entry, _| matches!(entry, Entry::Special(_))),
            Some(104) => fields.filter_map(number).for_each(|index| _ = self.palette.remove(&Entry::Indexed(index))),
            Some(command @ 110..=112) => _ = self.palette.remove(&Entry::Special(command - 100)),
            _ => {}
        }
        Shown::Unchanged
    }

    fn set_link(&mut self, link: &str) {
        match link.split_once(';') {
            None => {}
            Some((params, "")) if !params.trim().is_empty() => {}
            Some((_, "")) => self.pen.link = None,
            Some(_) if link.len() > MAX_LINK_BYTES => self.pen.link = None,
            Some(_) => self.pen.link = self.add_string(link),
        }
    }

    /// One sequence can both set colours and ask for some. Then the viewers get only the part that sets.
    fn set_or_report_colours<'a>(
        &mut self,
        requests: impl Iterator<Item = (Entry, &'a str)>,
        answers: &mut Vec<u8>,
    ) -> Shown {
        let (mut changes, mut has_query) = (String::new(), false);
        for (entry, request) in requests {
            if request == "?" {
                let colour = self.palette.get(&entry).copied().unwrap_or(entry.default_colour(self.has_light_theme));
                answers.extend_from_slice(entry.sequence(colour).as_bytes());
                has_query = true;
            } else if let Some(colour) = parse_colour(request) {
                self.palette.insert(entry, colour);
                changes += &entry.sequence(colour);
            }
        }
        match (has_query, changes.is_empty()) {
            (false, _) => Shown::Unchanged,
            (true, true) => Shown::Nothing,
            (true, false) => Shown::Instead(changes),
        }
    }
}

/// Digits only: `parse` alone would also take a sign.
fn number(text: &str) -> Option<u8> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}
