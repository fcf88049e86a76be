//! Content for files and programs, which deflates more or less well.

use std::sync::LazyLock;

/// Random bytes, which do not deflate.
pub fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// Words in a random order, which deflate about as well as source code.
pub fn text(size: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(1);
    let words: Vec<String> = (0..300).map(|_| (0..rng.usize(2..12)).map(|_| rng.lowercase()).collect()).collect();
    let mut bytes = Vec::new();
    while bytes.len() < size {
        let commonest = rng.usize(1..=words.len());
        bytes.extend(words[rng.usize(..commonest)].bytes().chain([b' ']));
    }
    bytes.truncate(size);
    bytes
}

/// Up to `most` bytes of the endless output of the program `name`, from `offset` on.
pub fn output(name: &str, offset: u64, most: usize) -> &'static [u8] {
    const PERIOD: usize = 256 * 1024;
    static OUTPUTS: LazyLock<[Vec<u8>; 3]> =
        LazyLock::new(|| [noise(7, PERIOD), text(PERIOD), b"y\n".repeat(PERIOD / 2)]);
    let kind = ["noise", "text", "yes"].iter().position(|known| *known == name).unwrap();
    let rest = &OUTPUTS[kind][offset as usize % PERIOD..];
    &rest[..rest.len().min(most)]
}
