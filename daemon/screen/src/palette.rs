//! The colours that a program can change and ask for: the 256 indexed ones, and those of text, background and cursor.

use std::collections::BTreeMap;

type Rgb = [u8; 3];

/// The first 16 colours of xterm.js's default theme.
const BASIC: [u32; 16] = [
    0x2e3436, 0xcc0000, 0x4e9a06, 0xc4a000, 0x3465a4, 0x75507b, 0x06989a, 0xd3d7cf, 0x555753, 0xef2929, 0x8ae234,
    0xfce94f, 0x729fcf, 0xad7fa8, 0x34e2e2, 0xeeeeec,
];

/// One colour of the palette.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    Indexed(u8),
    /// By the number of its OSC command: 10 for text, 11 for the background and 12 for the cursor.
    Special(u8),
}

impl Entry {
    /// The sequence that sets this colour, which is also the answer to a query for it.
    pub fn sequence(self, colour: Rgb) -> String {
        let name = match self {
            Entry::Indexed(index) => format!("4;{index}"),
            Entry::Special(command) => command.to_string(),
        };
        let [red, green, blue] = colour.map(|channel| u16::from(channel) * 0x101);
        format!("\x1b]{name};rgb:{red:04x}/{green:04x}/{blue:04x}\x1b\\")
    }

    /// The host cannot know a viewer's theme, so this is xterm.js's default one, or that with black and white swapped.
    pub fn default_colour(self, is_light: bool) -> Rgb {
        match self {
            Entry::Special(11) if is_light => [255; 3],
            Entry::Special(_) if is_light => [0; 3],
            Entry::Special(11) => [0; 3],
            Entry::Special(_) => [255; 3],
            Entry::Indexed(index @ ..16) => {
                let [_, colour @ ..] = BASIC[usize::from(index)].to_be_bytes();
                colour
            }
            Entry::Indexed(index @ 16..232) => {
                let in_cube = index - 16;
                [in_cube / 36, in_cube / 6 % 6, in_cube % 6].map(|step| if step == 0 { 0 } else { 55 + 40 * step })
            }
            Entry::Indexed(grey) => [8 + 10 * (grey - 232); 3],
        }
    }
}

/// The entries that the program has changed.
pub type Palette = BTreeMap<Entry, Rgb>;

/// Reads `rgb:R/G/B` or `#RGB`, with one to four hexadecimal digits for each channel.
pub fn parse_colour(text: &str) -> Option<Rgb> {
    let text = text.to_ascii_lowercase();
    let (channels, is_scaled): (Vec<&[u8]>, _) = match text.as_bytes() {
        [b'r', b'g', b'b', b':', rest @ ..] => (rest.split(|&byte| byte == b'/').collect(), true),
        [b'#', rest @ ..] => (rest.chunks((rest.len() / 3).max(1)).collect(), false),
        _ => return None,
    };
    let channels: [&[u8]; 3] = channels.try_into().ok()?;
    let digits = channels[0].len();
    if !(1..=4).contains(&digits) || channels.iter().any(|channel| channel.len() != digits) {
        return None;
    }
    let largest = (1u32 << (4 * digits)) - 1;
    let read = |channel: &[u8]| {
        let value = channel.iter().try_fold(0, |sum, &digit| Some(sum * 16 + char::from(digit).to_digit(16)?))?;
        // After `rgb:` the digits are a fraction of the largest value. After `#` they are the most significant bits.
        let byte = if is_scaled { (value * 255 + largest / 2) / largest } else { value * 256 / (largest + 1) };
        Some(byte as u8)
    };
    Some([read(channels[0])?, read(channels[1])?, read(channels[2])?])
}
