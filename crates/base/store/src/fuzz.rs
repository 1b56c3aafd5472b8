//! What must hold for any bytes that the parsers of this crate are given.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};
use std::time::Duration;

use crate::client::replies::{self, Fields};
use crate::protocol::{Call, decode, encode};
pub use crate::s3::fuzz::s3_replies;
use crate::s3::profile::section;
use crate::{Address, Location, Reply, Request};

/// A location. Neither it nor its refusal can control a terminal, and it hides its credentials.
pub fn location(input: &[u8]) -> Option<()> {
    let parsed = Location::parse(OsStr::from_bytes(input));
    let shown = parsed.as_ref().map_or_else(ToString::to_string, ToString::to_string);
    assert!(!shown.contains(char::is_control));
    let location = parsed.ok()?;
    let lines =
        |side: &Vec<Address>| Vec::from_iter(side.iter().map(Address::secret_line)).join("+");
    let line = match &location {
        Location::Folder(path) => return (path.as_os_str().as_bytes() == input).then_some(()),
        // The slash keeps a space at the prefix's end.
        Location::S3 { .. } => format!("{shown}/"),
        Location::Server(address) => address.secret_line(),
        Location::Split(sides) => sides.each_ref().map(lines).join(","),
    };
    if line.starts_with("caligo") {
        assert!(!shown.replace("caligo://", "").contains('/'));
    }
    assert_eq!(Location::parse(line.as_ref()).ok(), Some(location));
    Some(())
}

/// An AWS `config` file.
pub fn aws_profile(input: &[u8]) -> Option<()> {
    let profile = section(&String::from_utf8_lossy(input), "default")?;
    assert!(profile.values().all(|it| !it.is_empty() && it.trim() == it && !it.contains('\n')));
    Some(())
}

/// A frame for the server. It has one reading, and no name in it leaves the server's folder.
pub fn request(input: &[u8]) -> Option<()> {
    let calls = decode(input)?;
    let (mut requests, mut names) = (Vec::new(), Vec::new());
    for call in &calls {
        requests.push(match call {
            Call::Read(reads, patience) => Request::Read(reads, *patience),
            Call::Put(name, bytes) => Request::Put(name, bytes),
            Call::PutIfAbsent(name, bytes) => Request::PutIfAbsent(name, bytes),
            Call::Append(log, numbers, bytes) => Request::Append(log, numbers.clone(), bytes),
            Call::Delete(names) => Request::Delete(names),
            Call::List(prefix) => Request::List(prefix),
        });
        match call {
            Call::Read(reads, _) => names.extend(reads.iter().map(|(name, _)| *name)),
            Call::Delete(deleted) => names.extend(deleted),
            Call::Put(name, _)
            | Call::PutIfAbsent(name, _)
            | Call::Append(name, ..)
            | Call::List(name) => names.push(name),
        }
    }
    let mut parts = names.iter().flat_map(|name| Path::new(name).components());
    assert!(parts.all(|part| matches!(part, Component::Normal(_))));
    let frame = encode(&requests).expect("it was accepted");
    assert_eq!(Vec::from_iter(frame.parts()).concat(), input);
    Some(())
}

impl Fields for &[u8] {
    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        Ok(Fields::bytes(self, N)?.try_into().expect("it has that length"))
    }

    fn bytes(&mut self, len: usize) -> io::Result<Vec<u8>> {
        self.split_off(..len).map(<[u8]>::to_vec).ok_or_else(|| self.malformed())
    }

    fn malformed(&self) -> io::Error {
        io::ErrorKind::InvalidData.into()
    }
}

/// A server's reply to one request of each kind. It gives no more than was asked for, and its
/// refusals cannot control a terminal.
pub fn reply(mut input: &[u8]) -> Option<()> {
    let server = format!("caligo://server:1/{:064}/{:032}", 0, 0).parse().expect("an address");
    let requests = [
        Request::List("log"),
        Request::Append("log", 5..7, b""),
        Request::Read(&[("one", 0..4), ("two", 4..8)], Duration::MAX),
        Request::PutIfAbsent("one", b""),
        Request::Delete(&[]),
    ];
    let replies = replies::read(&mut input, &requests, &server)
        .inspect_err(|error| assert!(!error.to_string().contains(char::is_control)));
    for reply in replies.ok()? {
        assert!(match reply {
            Reply::Listing(blobs) =>
                blobs.iter().all(|it| it.name.starts_with("log/") && !it.name.contains("/../")),
            Reply::Appended(it) => it.earlier.len() + usize::from(it.is_stored) <= 2,
            Reply::Blobs(blobs) =>
                blobs.len() == 2 && blobs.iter().flatten().all(|it| it.len() <= 4),
            Reply::Created(_) | Reply::Done => true,
        });
    }
    Some(())
}
