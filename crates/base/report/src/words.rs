//! Numbers and names, as messages show them.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

/// A size in binary units, such as `1.5 MiB`.
pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string().replace(".0 ", " ")
}

/// A number to two figures.
pub fn about(number: f64) -> String {
    let unit = 10f64.powi((number.max(1.0).log10() as i32 - 1).max(0));
    let digits = ((number / unit).round() * unit).to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// A time in its two largest units, such as `2h 5m`.
pub fn span(time: Duration) -> String {
    humantime::format_duration(time).to_string().split(' ').take(2).collect::<Vec<_>>().join(" ")
}

/// `1 slot` or `2 slots`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// A name that cannot control a terminal. Different names stay different.
pub fn escape(name: &[u8]) -> String {
    let mut shown = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            let reorders_text =
                matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if character.is_control() || reorders_text || character == '\\' {
                shown.extend(character.escape_default());
            } else {
                shown.push(character);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(shown, "\\x{byte:02x}");
        }
    }
    shown
}

/// A path on this device, escaped.
pub fn show_path(path: &Path) -> String {
    escape(path.as_os_str().as_encoded_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_disarms_controls_and_keeps_letters() {
        assert_eq!(escape("café\n\x1b[2J\u{202e}".as_bytes()), "café\\n\\u{1b}[2J\\u{202e}");
        assert_eq!(escape(b"\xfe"), "\\xfe");
        assert_ne!(escape(b"\\xfe"), escape(b"\xfe"));
    }

    #[test]
    fn whole_sizes_have_no_decimals() {
        assert_eq!(size(1 << 20), "1 MiB");
        assert_eq!(size(3 << 19), "1.5 MiB");
    }
}
