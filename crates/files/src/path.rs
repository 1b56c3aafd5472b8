//! Paths inside a vault. Names are bytes, and nothing is normalised.

use std::fmt;

use caligo_report::{Result, escape, fail};

/// The longest name, in bytes.
pub const MAX_NAME_LEN: usize = 255;
/// How many names a path may have.
pub const MAX_DEPTH: usize = 256;

/// The names from the top folder down.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct VaultPath(Vec<Vec<u8>>);

/// Refuses what cannot be a name in a folder.
pub fn check_name(name: &[u8]) -> Result<()> {
    if name.len() > MAX_NAME_LEN {
        fail!(
            NameTooLong,
            "File name too long: a name has at most {MAX_NAME_LEN} bytes, and this has {}",
            name.len()
        );
    }
    if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') || name.contains(&0) {
        fail!(Invalid, "\"{}\" cannot be a name", escape(name));
    }
    Ok(())
}

/// Refuses a path of more than [`MAX_DEPTH`] names.
pub fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        fail!(NameTooLong, "too deep: a path has at most {MAX_DEPTH} names");
    }
    Ok(())
}

impl VaultPath {
    /// Reads a path, with or without its first `/`.
    pub fn parse(text: &[u8]) -> Result<Self> {
        let mut names = Vec::new();
        for name in text.split(|byte| *byte == b'/') {
            match name {
                b"" | b"." => {}
                b".." if names.pop().is_some() => {}
                b".." => fail!(Invalid, "{} leads out of the vault", escape(text)),
                name => names.push(check_name(name).map(|()| name.to_vec())?),
            }
        }
        check_depth(names.len())?;
        Ok(Self(names))
    }

    /// Its names.
    pub fn names(&self) -> &[Vec<u8>] {
        &self.0
    }

    /// The path of an entry of this folder.
    pub fn join(&self, name: &[u8]) -> Self {
        Self([&self.0[..], &[name.to_vec()]].concat())
    }

    /// The folder and the last name, unless this is the top folder.
    pub fn split(&self) -> Option<(Self, &[u8])> {
        self.0.split_last().map(|(name, folder)| (Self(folder.to_vec()), name.as_slice()))
    }

    /// The exact path, from its first `/`.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&b"/"[..], &self.0.join(&b'/')].concat()
    }

    pub(crate) fn push(&mut self, name: &[u8]) {
        self.0.push(name.to_vec());
    }

    pub(crate) fn truncate(&mut self, depth: usize) {
        self.0.truncate(depth);
    }
}

impl fmt::Display for VaultPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&escape(&self.to_bytes()))
    }
}
