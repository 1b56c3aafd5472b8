//! One passphrase, whichever way it comes.

use std::fs::File;
use std::io::{IsTerminal, Read, stderr, stdin};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use caligo_crypto::Passphrase;
use caligo_report::{Context, Result, error, fail, show_path};
use zeroize::Zeroizing;

pub const MAX_LEN: usize = 4096;

pub type Secret = Zeroizing<String>;

/// The places to look, in order. The last is the terminal.
pub struct Source {
    pub file: Option<PathBuf>,
    pub command: Option<String>,
    pub variable: &'static str,
    /// What the two flags start with.
    pub flag: &'static str,
}

impl Source {
    /// `None` if it would have to be asked for.
    pub fn given(&self) -> Result<Option<Secret>> {
        let secret = if let Some(path) = &self.file {
            let bytes = if path.as_os_str() == "-" {
                read(stdin())
            } else {
                File::open(path).and_then(read)
            };
            bytes.map_err(Into::into).and_then(|it| decode(&it)).context(|| show_path(path))?
        } else if let Some(command) = &self.command {
            run(command).and_then(|it| decode(&it)).context(|| format!("{}-command", self.flag))?
        } else if let Some(value) = std::env::var_os(self.variable).filter(|it| !it.is_empty()) {
            decode(value.as_encoded_bytes()).context(|| self.variable)?
        } else {
            return Ok(None);
        };
        Ok(Some(secret))
    }

    pub fn get(&self, prompt: &str) -> Result<Secret> {
        self.given()?.map_or_else(|| self.ask(prompt), Ok)
    }

    /// Asks twice, since a typing error would lock the user out.
    pub fn get_new(&self) -> Result<Secret> {
        if let Some(secret) = self.given()? {
            return Ok(secret);
        }
        let secret = self.ask("New passphrase: ")?;
        if Passphrase::new(&secret) != Passphrase::new(&self.ask("Once more: ")?) {
            fail!(Invalid, "the two passphrases differ; nothing was changed");
        }
        Ok(secret)
    }

    fn ask(&self, prompt: &str) -> Result<Secret> {
        let Self { variable, flag, .. } = self;
        let missing = || {
            error!(
                Invalid,
                "a passphrase is needed; set {variable}, or use {flag}-file or {flag}-command"
            )
        };
        if !stdin().is_terminal() && !stderr().is_terminal() {
            return Err(missing());
        }
        let typed = Zeroizing::new(rpassword::prompt_password(prompt).map_err(|_| missing())?);
        decode(typed.as_bytes())
    }
}

fn read(source: impl Read) -> std::io::Result<Zeroizing<Vec<u8>>> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_LEN + 2));
    source.take(MAX_LEN as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

fn run(command: &str) -> Result<Zeroizing<Vec<u8>>> {
    let mut child = Command::new("sh").args(["-c", command]).stdout(Stdio::piped()).spawn()?;
    let bytes = read(child.stdout.take().expect("it was piped"));
    let status = child.wait()?;
    match bytes? {
        bytes if status.success() || bytes.len() > MAX_LEN => Ok(bytes),
        _ => fail!(Io, "it failed with {status}"),
    }
}

/// Takes away what editors add: a byte order mark, the last line ending, and blank lines after it.
pub fn decode(bytes: &[u8]) -> Result<Secret> {
    if bytes.len() > MAX_LEN {
        fail!(Invalid, "a passphrase has at most {MAX_LEN} bytes");
    }
    let utf16 = |unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => {
            char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>().ok()
        }
        _ => None,
    };
    let text = match bytes {
        [0xff, 0xfe, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => utf16(u16::from_be_bytes),
        _ => str::from_utf8(bytes).ok().map(String::from),
    };
    let text = text.filter(|text| !text.contains('\0'));
    let text =
        Zeroizing::new(text.ok_or_else(|| error!(Invalid, "a passphrase must be text, in UTF-8"))?);
    let last_word_end = text.trim_end().len();
    let end = text[last_word_end..]
        .find(['\r', '\n'])
        .map_or(text.len(), |spaces| last_word_end + spaces);
    match text[..end].trim_start_matches('\u{feff}') {
        "" => fail!(Invalid, "the passphrase is empty"),
        text => Ok(Zeroizing::new(text.replace("\r\n", "\n"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_editors_add_is_taken_away_and_nothing_else() {
        for saved in [
            &b"a b "[..],
            b"a b \n",
            b"a b \r\n  \r\n",
            b"\xef\xbb\xbfa b \r",
            b"\xff\xfea\0 \0b\0 \0\r\0\n\0",
        ] {
            assert_eq!(*decode(saved).unwrap(), "a b ");
        }
        assert_eq!(*decode(b"one\r\ntwo\r\n").unwrap(), "one\ntwo");
        for unusable in [&b""[..], b"\n", b"caf\xe9", b"a\0b\0", &[b'a'; MAX_LEN + 1]] {
            assert!(decode(unusable).is_err());
        }
    }
}
