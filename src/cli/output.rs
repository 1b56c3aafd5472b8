//! Standard output, and how values look there.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::time::SystemTime;

use caligo_report::{Context, Result, escape};
use caligo_store::Location;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::Value;

pub struct Output {
    stdout: BufWriter<Stdout>,
    is_terminal: bool,
    is_closed: bool,
}

impl Output {
    pub fn new() -> Self {
        let stdout = io::stdout();
        Self {
            is_terminal: stdout.is_terminal(),
            stdout: BufWriter::with_capacity(1 << 16, stdout),
            is_closed: false,
        }
    }

    /// It is no failure that whoever was reading, such as `head`, has all that it wants.
    pub fn unless_closed(&self, written: Result<()>) -> Result<()> {
        if self.is_closed { Ok(()) } else { written }
    }

    pub fn line(&mut self, text: impl Display) -> Result<()> {
        let written = writeln!(self, "{text}").context(|| "standard output");
        self.unless_closed(written)
    }

    /// Exact for programs, and escaped for a terminal.
    pub fn name(&mut self, name: &[u8]) -> io::Result<()> {
        if self.is_terminal {
            self.write_all(escape(name).as_bytes())
        } else {
            self.write_all(name)
        }
    }

    pub fn flush(&mut self) -> Result<()> {
        let written = Write::flush(self).context(|| "standard output");
        self.unless_closed(written)
    }

    fn note<T>(&mut self, result: io::Result<T>) -> io::Result<T> {
        result.inspect_err(|error| self.is_closed |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.stdout.write(bytes);
        self.note(result)
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.stdout.flush();
        self.note(result)
    }
}

/// Sets `location`, which never holds a server's credential.
pub fn set_location(json: &mut Value, location: &Location) {
    match location {
        Location::Folder(folder) => {
            set_name(json, "location", folder.as_os_str().as_encoded_bytes())
        }
        other => json["location"] = other.to_string().into(),
    }
}

/// Adds the fields of one object to another.
pub fn merged(mut json: Value, more: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut json, more) {
        fields.extend(more);
    }
    json
}

/// Puts a name into a JSON object. One that is not UTF-8 is also given exactly, in `KEY_hex`.
pub fn set_name(object: &mut Value, key: &str, name: &[u8]) {
    object[key] = String::from_utf8_lossy(name).into();
    if str::from_utf8(name).is_err() {
        object[format!("{key}_hex")] = caligo_crypto::hex(name).into();
    }
}

/// RFC 3339, for programs.
pub fn exact_time(time: SystemTime) -> Option<String> {
    Timestamp::try_from(time).ok().map(|time| time.to_string())
}

/// To the minute, in the user's time zone.
pub fn local_time(time: SystemTime) -> String {
    let show = |time: Timestamp| {
        time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
    };
    Timestamp::try_from(time).map_or_else(|_| "????-??-?? ??:??".into(), show)
}
