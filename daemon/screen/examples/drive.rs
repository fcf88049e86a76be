//! Drives a [`Screen`] from stdin, for the tests that compare it with xterm.js.
//!
//! Each line is a command: `new COLS ROWS`, `resize COLS ROWS`, `feed HEX` or `replay`. Each gets one line in reply,
//! with the bytes for the viewer and the bytes for the program, both in hexadecimal.

use std::error::Error;
use std::io::{BufRead, BufWriter, Write, stdin, stdout};

use pi_env_screen::Screen;

fn main() -> Result<(), Box<dyn Error>> {
    let mut screen = Screen::new(80, 24);
    let mut out = BufWriter::new(stdout().lock());
    for line in stdin().lock().lines() {
        let line = line?;
        let (mut shown, mut answers) = (Vec::new(), Vec::new());
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["new", cols, rows] => screen = Screen::new(cols.parse()?, rows.parse()?),
            ["resize", cols, rows] => screen.resize(cols.parse()?, rows.parse()?, &mut shown),
            ["feed", hex] => screen.feed(&from_hex(hex)?, &mut shown, &mut answers),
            ["replay"] => shown = screen.replay(),
            _ => return Err(format!("unknown command: {line}").into()),
        }
        writeln!(out, "{} {}", to_hex(&shown), to_hex(&answers))?;
    }
    Ok(out.flush()?)
}

fn from_hex(hex: &str) -> Result<Vec<u8>, Box<dyn Error>> {
    hex.as_bytes().chunks(2).map(|pair| Ok(u8::from_str_radix(str::from_utf8(pair)?, 16)?)).collect()
}

fn to_hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}
