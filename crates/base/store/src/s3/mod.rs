//! A store in an S3 bucket.

#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod process;
pub(crate) mod profile;
mod settings;
mod transport;
mod trouble;

use std::io;
use std::ops::Range;
use std::panic::AssertUnwindSafe;

use bytes::Bytes;
use caligo_crypto::checksum;
use caligo_report::{Error, Result, error};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore, PutMode, RetryConfig};
use tokio::runtime::{self, Runtime};

pub use settings::S3Settings;

use crate::failure::carry;
use crate::{Blob, Read, Store, check_name};
use transport::Transport;
use trouble::{Trouble, advise, explain, refusal};

const CONCURRENT_READS: usize = 32;
/// Servers parse offsets as signed numbers.
const MAX_OFFSET: u64 = i64::MAX as u64 - 1;

/// Blobs as objects below a prefix. It does not retry: see [`Retrying`](crate::Retrying).
///
/// Its calls block, so they must not be made from asynchronous code.
pub struct S3Store {
    bucket: AmazonS3,
    /// Empty, or ending in a slash.
    folder: String,
    place: String,
    runtime: Runtime,
}

impl S3Store {
    /// This makes no request.
    pub fn new(bucket: &str, prefix: &str, settings: S3Settings) -> Result<Self> {
        let transport =
            Transport::new(settings.certificates).map_err(|it| unusable(bucket, prefix, &it))?;
        Self::build(bucket, prefix, settings.builder.with_http_connector(transport))
    }

    fn build(bucket: &str, prefix: &str, builder: AmazonS3Builder) -> Result<Self> {
        let place = format!("s3://{bucket}/{prefix}");
        // A hidden retry of a put-if-absent would take our own write for someone else's.
        let never = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let builder = builder.with_bucket_name(bucket).with_retry(never);
        let bucket = builder.build().map_err(|it| unusable(bucket, prefix, &it))?;
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(caligo_host::cores().min(4))
            .thread_name("s3")
            .enable_all()
            .build()?;
        let folder = if prefix.is_empty() { String::new() } else { format!("{prefix}/") };
        Ok(Self { bucket, folder, place, runtime })
    }

    fn key(&self, name: &str) -> io::Result<Path> {
        check_name(name)?;
        let key = Path::parse(format!("{}{name}", self.folder));
        key.map_err(|_| carry(error!(Invalid, "bad blob name {name:?}")))
    }

    async fn get(&self, (name, range): &Read<'_>) -> io::Result<Option<Vec<u8>>> {
        let start = range.start.min(MAX_OFFSET);
        let wanted = match range.end {
            // Only a GET's body tells a missing bucket from a missing object, so this is no HEAD.
            _ if range.is_empty() => Some(GetRange::Bounded(0..1)),
            ..=MAX_OFFSET => Some(GetRange::Bounded(range.clone())),
            _ => (start > 0).then_some(GetRange::Offset(start)),
        };
        let (key, options) =
            (self.key(name)?, GetOptions { range: wanted, ..GetOptions::default() });
        match async { self.bucket.get_opts(&key, options).await?.bytes().await }.await {
            Ok(_) if range.is_empty() => Ok(Some(Vec::new())),
            Ok(bytes) => Ok(Some(bytes.into())),
            Err(error) => match refusal(&error) {
                Some((404, "NoSuchKey")) => Ok(None),
                Some((416, _)) => Ok(Some(Vec::new())),
                _ => Err(explain(&error, &self.place)),
            },
        }
    }

    fn write(&self, name: &str, bytes: &[u8], mode: PutMode) -> io::Result<bool> {
        let (key, is_conditional) = (self.key(name)?, mode == PutMode::Create);
        let payload = Bytes::copy_from_slice(bytes).into();
        match self.runtime.block_on(self.bucket.put_opts(&key, payload, mode.into())) {
            Ok(_) => Ok(true),
            Err(error) => match refusal(&error) {
                Some((304 | 412, _)) if is_conditional => Ok(false),
                Some((400, "InvalidArgument" | "InvalidRequest")) if is_conditional => {
                    Err(carry(error!(
                        Unsupported,
                        "{} rejects put-if-absent, or has Object Lock; use other storage",
                        self.place
                    )))
                }
                _ => Err(explain(&error, &self.place)),
            },
        }
    }
}

fn unusable(bucket: &str, prefix: &str, cause: &dyn std::fmt::Display) -> Error {
    error!(Invalid, "s3://{bucket}/{prefix}: {cause}; check the AWS settings")
}

fn describe(object: &ObjectMeta, name: &str) -> Blob {
    let version = format!("{:?} {} {}", object.e_tag, object.last_modified, object.size);
    let stamp = *checksum(version.as_bytes()).first_chunk().expect("a hash is long enough");
    Blob { name: name.into(), len: object.size, stamp: u128::from_be_bytes(stamp) }
}

impl Store for S3Store {
    fn read(&self, name: &str, range: Range<u64>) -> io::Result<Option<Vec<u8>>> {
        self.runtime.block_on(self.get(&(name, range)))
    }

    /// One GET for each range, begun in order. Merging ranges would show which are neighbours.
    fn read_many(&self, reads: &[Read<'_>]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let gets = stream::iter(reads).map(|read| self.get(read));
        self.runtime.block_on(gets.buffered(CONCURRENT_READS).try_collect())
    }

    fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.write(name, bytes, PutMode::Overwrite).map(drop)
    }

    fn put_if_absent(&self, name: &str, bytes: &[u8]) -> io::Result<bool> {
        self.write(name, bytes, PutMode::Create)
    }

    fn delete(&self, name: &str) -> io::Result<()> {
        self.delete_many(&[name])
    }

    fn delete_many(&self, names: &[&str]) -> io::Result<()> {
        let keys = names.iter().map(|name| self.key(name)).collect::<io::Result<Vec<_>>>()?;
        let deleted = self.bucket.delete_stream(stream::iter(keys).map(Ok).boxed());
        // `object_store` panics if the reply names a key that was not sent.
        let all = AssertUnwindSafe(deleted.try_for_each(|_| async { Ok(()) })).catch_unwind();
        let outcome =
            self.runtime.block_on(all).map_err(|_| advise(&Trouble::Nonsense, &self.place))?;
        outcome.map_err(|error| explain(&error, &self.place))
    }

    fn list(&self, prefix: &str) -> io::Result<Vec<Blob>> {
        let folder = match prefix {
            "" => self
                .folder
                .strip_suffix('/')
                .map(Path::parse)
                .transpose()
                .map_err(io::Error::other)?,
            _ => Some(self.key(prefix)?),
        };
        let objects: Vec<_> =
            (self.runtime.block_on(self.bucket.list(folder.as_ref()).try_collect()))
                .map_err(|error| explain(&error, &self.place))?;
        let start = folder.map(|folder| format!("{folder}/")).unwrap_or_default();
        let below = objects.iter().filter(|object| object.location.as_ref().starts_with(&start));
        let mut blobs: Vec<_> =
            below.map(|it| describe(it, &it.location.as_ref()[self.folder.len()..])).collect();
        blobs.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        blobs.dedup_by(|left, right| left.name == right.name);
        Ok(blobs)
    }
}
