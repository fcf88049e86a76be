//! How text looks, and the SGR sequences that say so, in both directions.

use std::fmt::Write;

use alacritty_terminal::vte::Params;

use crate::strings::StringId;

/// The colour of text, its background or its underline.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Colour {
    #[default]
    Default,
    /// One of the first 16, chosen by its own code. Unlike an `Indexed` one, it gets brighter when it is bold.
    Basic(u8),
    Indexed(u8),
    Rgb(u8, u8, u8),
}

bitflags::bitflags! {
    /// The parts of a style that are on or off.
    #[derive(Clone, Copy, Default, PartialEq)]
    pub struct Attributes: u16 {
        const BOLD = 1;
        const DIM = 1 << 1;
        const ITALIC = 1 << 2;
        const BLINK = 1 << 3;
        const INVERSE = 1 << 4;
        const INVISIBLE = 1 << 5;
        const STRIKETHROUGH = 1 << 6;
        const OVERLINE = 1 << 7;
        /// A selective erase leaves the cell alone. It is set by DECSCA, but SGR 0 clears it.
        const PROTECTED = 1 << 8;
    }
}

/// Each attribute with the codes that turn it on and off.
const ATTRIBUTE_CODES: [(Attributes, u16, u16); 8] = [
    (Attributes::BOLD, 1, 22),
    (Attributes::DIM, 2, 22),
    (Attributes::ITALIC, 3, 23),
    (Attributes::BLINK, 5, 25),
    (Attributes::INVERSE, 7, 27),
    (Attributes::INVISIBLE, 8, 28),
    (Attributes::STRIKETHROUGH, 9, 29),
    (Attributes::OVERLINE, 53, 55),
];

/// The look of a cell. The style that new text gets is called the pen.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Style {
    pub foreground: Colour,
    pub background: Colour,
    pub underline_colour: Colour,
    pub attributes: Attributes,
    /// The number in `SGR 4:n`, from 0 for none to 5 for dashed.
    pub underline: u8,
    /// The parameters and the address of an OSC 8 hyperlink.
    pub link: Option<StringId>,
}

impl Style {
    /// What an erased cell keeps of this pen.
    pub fn erased(&self) -> Style {
        Style { background: self.background, ..Style::default() }
    }

    pub fn apply_sgr(&mut self, params: &Params) {
        let mut params = params.iter();
        while let Some(&[code, ref subparams @ ..]) = params.next() {
            match code {
                0 => *self = Style { link: self.link, ..Style::default() },
                4 => self.underline = subparams.first().filter(|&&kind| kind <= 5).map_or(1, |&kind| kind as u8),
                21 => self.underline = 2,
                24 => self.underline = 0,
                30..=37 => self.foreground = Colour::Basic(code as u8 - 30),
                40..=47 => self.background = Colour::Basic(code as u8 - 40),
                90..=97 => self.foreground = Colour::Basic(code as u8 - 90 + 8),
                100..=107 => self.background = Colour::Basic(code as u8 - 100 + 8),
                38 => self.foreground = read_colour(subparams, &mut params).unwrap_or(self.foreground),
                48 => self.background = read_colour(subparams, &mut params).unwrap_or(self.background),
                58 => self.underline_colour = read_colour(subparams, &mut params).unwrap_or(self.underline_colour),
                39 => self.foreground = Colour::Default,
                49 => self.background = Colour::Default,
                59 => self.underline_colour = Colour::Default,
                _ => {
                    for (attribute, on, off) in ATTRIBUTE_CODES {
                        if code == on || code == off {
                            self.attributes.set(attribute, code == on);
                        }
                    }
                }
            }
        }
    }

    /// Writes the sequences that turn the pen `from` into this one, except for the link.
    pub fn write_change(&self, from: &Style, out: &mut String) {
        let plain = Style { link: self.link, ..Style::default() };
        let mut from = Style { link: self.link, ..*from };
        if from == *self {
            return;
        }
        out.push_str("\x1b[");
        // Starting afresh is the shortest way to turn something off. And SGR 59 makes underlines white in xterm.js.
        let loses_underline_colour =
            self.underline_colour == Colour::Default && from.underline_colour != Colour::Default;
        if *self == plain || !self.attributes.contains(from.attributes) || loses_underline_colour {
            from = plain;
            out.push_str("0;");
        }
        let added = self.attributes - from.attributes;
        for (_, on, _) in ATTRIBUTE_CODES.iter().filter(|(attribute, ..)| added.contains(*attribute)) {
            let _ = write!(out, "{on};");
        }
        let _ = match self.underline {
            kind if kind == from.underline => Ok(()),
            0 => write!(out, "24;"),
            1 => write!(out, "4;"),
            kind => write!(out, "4:{kind};"),
        };
        let colours = |style: &Style| [style.foreground, style.background, style.underline_colour];
        for ((colour, before), base) in colours(self).into_iter().zip(colours(&from)).zip([30, 40, 50]) {
            let _ = match colour {
                _ if colour == before => Ok(()),
                Colour::Default => write!(out, "{};", base + 9),
                Colour::Basic(index @ ..8) => write!(out, "{};", base + index),
                Colour::Basic(index) => write!(out, "{};", base + 60 + index - 8),
                Colour::Indexed(index) => write!(out, "{};5;{index};", base + 8),
                Colour::Rgb(red, green, blue) => write!(out, "{};2;{red};{green};{blue};", base + 8),
            };
        }
        if out.pop() == Some(';') {
            out.push('m');
        } else {
            // No code was needed, so the rest of the introducer goes too.
            out.pop();
        }
        if added.contains(Attributes::PROTECTED) {
            out.push_str("\x1b[1\"q");
        }
    }
}

/// Reads what follows 38, 48 or 58: either its own subparameters, or the next parameters.
fn read_colour<'a>(subparams: &'a [u16], params: &mut impl Iterator<Item = &'a [u16]>) -> Option<Colour> {
    let first = if subparams.is_empty() { params.next()? } else { subparams };
    if !subparams.is_empty() || first.len() > 1 {
        let part = |index: usize| first.get(index).map_or(0, |&value| value as u8);
        return match first[0] {
            5 => Some(Colour::Indexed(part(1))),
            // With colons, a colour space comes before the three channels.
            2 => Some(Colour::Rgb(part(2), part(3), part(4))),
            _ => None,
        };
    }
    let mut next = || params.next().map_or(0, |param| param[0] as u8);
    match first[0] {
        5 => Some(Colour::Indexed(next())),
        2 => Some(Colour::Rgb(next(), next(), next())),
        unknown => {
            // xterm.js skips this many parameters after a kind of colour that it does not know.
            params.take(if unknown == 0 { 5 } else { 4 }).for_each(drop);
            None
        }
    }
}
