//! The digest that names what a guest was launched with.

use std::fmt::{self, Debug, Display};
use std::str::FromStr;

use caligo_report::{Error, Result, error};
use data_encoding::{HEXLOWER, HEXLOWER_PERMISSIVE};

/// The processor's digest of a guest's memory and registers at launch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Measurement(pub [u8; 48]);

impl FromStr for Measurement {
    type Err = Error;

    /// Reads hexadecimal in either case, with any spacing and with or without a leading `0x`.
    fn from_str(text: &str) -> Result<Self> {
        let text: String = text.split_whitespace().collect();
        let digits = text.strip_prefix("0x").or(text.strip_prefix("0X")).unwrap_or(&text);
        let bytes = HEXLOWER_PERMISSIVE.decode(digits.as_bytes()).ok();
        bytes.and_then(|bytes| bytes.try_into().ok()).map(Self).ok_or_else(|| {
            let fault = match digits.chars().find(|digit| !digit.is_ascii_hexdigit()) {
                Some(stray) => format!("contains {stray:?}"),
                None => format!("has {}", digits.len()),
            };
            error!(Invalid, "a measurement is 96 hexadecimal digits, and this one {fault}")
        })
    }
}

impl Display for Measurement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&HEXLOWER.encode(&self.0))
    }
}

impl Debug for Measurement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Measurement({self})")
    }
}

#[cfg(test)]
mod tests {
    use caligo_report::ErrorKind;

    use super::*;

    #[test]
    fn a_measurement_is_read_as_tools_print_it() {
        let measurement = Measurement(std::array::from_fn(|index| index as u8 * 5));
        let plain = measurement.to_string();
        assert!(plain.starts_with("00050a0f"));
        let dump: String = measurement.0.iter().map(|byte| format!("{byte:02X} ")).collect();
        for text in [&plain, &dump, &format!(" 0x{plain}\r\n"), &format!("0X\t{dump}")] {
            assert_eq!(text.parse(), Ok(measurement), "{text}");
        }
    }

    #[test]
    fn a_mistyped_measurement_says_what_is_wrong() {
        for (text, fault) in [
            (String::new(), "has 0"),
            ("a".repeat(95), "has 95"),
            ("a".repeat(98), "has 98"),
            ("a".repeat(95) + "g", "contains 'g'"),
            ("a".repeat(94) + "é", "contains 'é'"),
            (format!("0x0x{}", "a".repeat(96)), "contains 'x'"),
        ] {
            let error = text.parse::<Measurement>().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid);
            assert!(error.to_string().ends_with(fault), "{error}");
        }
    }
}
