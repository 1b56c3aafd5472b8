//! Splits a typed line into words, with the quoting of Redis.

use super::Malformed;

/// Hands each word of `line` to `found`. Unquoting never lengthens a word, so it is done in place.
pub fn split(line: &mut [u8], mut found: impl FnMut(&[u8])) -> Result<(), Malformed> {
    let mut at = 0;
    loop {
        at += line[at..].iter().take_while(|&&byte| is_space(byte)).count();
        if at == line.len() {
            return Ok(());
        }
        let start = at;
        at += line[at..].iter().take_while(|byte| !b" \t\r\n\"'".contains(byte)).count();
        let mut end = at;
        if let Some(&quote @ (b'"' | b'\'')) = line.get(at) {
            at += 1;
            while line.get(at) != Some(&quote) {
                let (byte, len) = unescape(&line[at..], quote).ok_or(Malformed::Quotes)?;
                line[end] = byte;
                (end, at) = (end + 1, at + len);
            }
            at += 1;
            if line.get(at).is_some_and(|&byte| !is_space(byte)) {
                return Err(Malformed::Quotes);
            }
        }
        found(&line[start..end]);
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

/// The next byte between quotes, and how many bytes spell it.
fn unescape(rest: &[u8], quote: u8) -> Option<(u8, usize)> {
    let hex = |digit: u8| char::from(digit).to_digit(16).map(|value| value as u8);
    if let (b'"', &[b'\\', b'x', high, low, ..]) = (quote, rest)
        && let (Some(high), Some(low)) = (hex(high), hex(low))
    {
        return Some((high << 4 | low, 4));
    }
    Some(match (quote, rest) {
        (b'"', [b'\\', b'n', ..]) => (b'\n', 2),
        (b'"', [b'\\', b'r', ..]) => (b'\r', 2),
        (b'"', [b'\\', b't', ..]) => (b'\t', 2),
        (b'"', [b'\\', b'b', ..]) => (8, 2),
        (b'"', [b'\\', b'a', ..]) => (7, 2),
        (b'"', &[b'\\', byte, ..]) | (b'\'', &[b'\\', byte @ b'\'', ..]) => (byte, 2),
        _ => (*rest.first()?, 1),
    })
}
