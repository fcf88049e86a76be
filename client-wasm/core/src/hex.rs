//! Random ids as text. `format!` would bring 2 KB of formatting code into the wasm module.

/// `pattern` with each `x` replaced by a hex digit of `bits`, from the lowest up. A `y` becomes one of `8` to `b`, as
/// the variant of a UUID.
pub fn fill_with_hex(pattern: &str, mut bits: u128) -> String {
    let mut text = String::new();
    for letter in pattern.bytes() {
        let digit = (bits & 0xf) as usize;
        bits >>= if matches!(letter, b'x' | b'y') { 4 } else { 0 };
        text.push(char::from(match letter {
            b'x' => b"0123456789abcdef"[digit],
            b'y' => b"89ab"[digit % 4],
            _ => letter,
        }));
    }
    text
}

#[test]
fn each_placeholder_takes_the_next_digit() {
    assert_eq!(fill_with_hex("xx-4y-x", 0xe70f), "f0-4b-e");
}
