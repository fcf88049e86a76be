//! Output that no sane program prints. `Screen` would hide a panic, so these tests use its parts directly.

use crate::Size;
use crate::replay::replay;
use crate::scanner::Scanner;
use crate::terminal::Terminal;

/// Pieces of sequences, with `|` between them.
const FRAGMENTS: &str = "\x1b|\x1b[|\x1b[|\x1b[|\x1b[?|\x1b]|\x1bP|\x1b\\|\x07|\r|\n|\x08|\t|\x0e|;|;|:|0|1|2|3|4|6|7|8|45|47|\
    1049|300|99999999999|h|l|m|r|b|@|A|B|C|D|E|G|H|I|J|K|L|M|P|S|T|X|Z|c|d|g|s|u| @| A|'}|'~|!p|\"q|#8|(0|text|日|😀|\u{301}|\
    \u{9b}|\x1b[4h|\x1b[?7l|\x1b[?7h|\x1b[?6h|\x1b[?45h|\x1b[1\"q|\x1b7|\x1b8|\x1bM|\x1b]8;;link\x07|日本語日本語";

fn feed(scanner: &mut Scanner, terminal: &mut Terminal, output: &[u8]) -> Vec<u8> {
    let mut shown = Vec::new();
    scanner.feed(output, &mut shown, &mut |token| terminal.handle(token, &mut Vec::new()));
    shown
}

#[test]
fn no_mix_of_broken_sequences_and_resizes_panics() {
    let fragments: Vec<&str> = FRAGMENTS.split('|').collect();
    let seeds = std::env::var("SCREEN_SEEDS").map_or(60, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut size = || Size::clamped(random.u16(0..14), random.u16(0..7));
        let sizes = [size(), size(), size(), size()];
        let (mut scanner, mut terminal) = (Scanner::default(), Terminal::new(sizes[0]));
        for _ in 0..2000 {
            match random.u8(..) {
                0..4 => terminal.resize(sizes[random.usize(..sizes.len())]),
                4..8 => drop(replay(&terminal)),
                8..12 => drop(feed(&mut scanner, &mut terminal, &[random.u8(..)])),
                _ => drop(feed(&mut scanner, &mut terminal, fragments[random.usize(..fragments.len())].as_bytes())),
            }
        }
    }
}

#[test]
fn a_sequence_of_more_than_a_mebibyte_is_dropped_and_the_text_after_it_shows() {
    for (start, end) in [("\x1b]2;", "\x07"), ("\x1bP$q", "\x1b\\"), ("\x1b[", "m"), ("\x1b_", "\x1b\\")] {
        let (mut scanner, mut terminal) = (Scanner::default(), Terminal::new(Size::clamped(80, 24)));
        let output = [start, &"1".repeat(1 << 20), end, "after"].concat();
        assert_eq!(feed(&mut scanner, &mut terminal, output.as_bytes()), b"after");
    }
}

#[test]
fn long_links_in_every_cell_do_not_multiply_the_size_of_a_replay() {
    let (mut scanner, mut terminal) = (Scanner::default(), Terminal::new(Size::clamped(80, 24)));
    let links = ["a", "b"].map(|letter| format!("\x1b]8;;{}\x07x", letter.repeat(4000))).concat();
    for _ in 0..1000 {
        feed(&mut scanner, &mut terminal, links.as_bytes());
    }
    assert!(replay(&terminal).len() < 5 << 20);
}
