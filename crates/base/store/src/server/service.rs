//! Answers requests. A long reply leaves in many frames as it is read, so that it costs one round
//! trip and little memory.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use caligo_report::{Error, ErrorKind, error, size};
use caligo_wire::{Credential, Frame, MIN_FRAME_LEN, Registry, Responder, Service, ServiceName};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use super::Guests;
use super::ledger::Ledger;
use crate::failure::{carry, is_transient};
use crate::protocol::{
    Call, MAX_NAME_LEN, MAX_WAIT, SERVICE, cause, decode, is_servable, item, push_len, push_text,
};
use crate::{Read, Store};

/// A tag and a length.
const BLOB_HEADER_LEN: usize = 5;

type Counters = Family<[(&'static str, &'static str); 1], Counter>;

pub struct StoreService {
    pub ledger: Arc<Ledger>,
    pub guests: Option<Guests>,
    read_batch_len: u64,
    requests: Counters,
    failures: Counters,
}

/// The items of a reply that have not been sent yet.
struct Outbox<'a, 'b> {
    responder: &'a mut Responder<'b>,
    frame: Frame<'static>,
    is_broken: bool,
}

impl Outbox<'_, '_> {
    fn flush(&mut self) -> io::Result<()> {
        let frame = std::mem::take(&mut self.frame);
        self.responder.send(&frame).inspect_err(|_| self.is_broken = true)
    }

    /// Starts an item whose fields take `len` bytes.
    fn item(&mut self, tag: u8, len: usize) -> io::Result<&mut Frame<'static>> {
        if self.frame.len() + 1 + len > self.responder.frame_limit() {
            self.flush()?;
        }
        self.frame.push(&[tag]);
        Ok(&mut self.frame)
    }

    fn blob(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let frame = self.item(item::BLOB, 4 + bytes.len())?;
        push_len(frame, bytes.len());
        frame.attach(bytes);
        Ok(())
    }
}

/// Asks for one byte more than `len`, which shows whether there is more.
fn cut<'a>((name, range): &Read<'a>, len: u64) -> Read<'a> {
    (name, range.start..range.end.min(range.start.saturating_add(len + 1)))
}

impl StoreService {
    pub fn new(
        backing: Arc<dyn Store>,
        quota: Option<u64>,
        read_batch_len: u64,
        registry: &mut Registry,
    ) -> io::Result<Self> {
        let ledger = Arc::new(Ledger::open(backing, quota)?);
        let (requests, failures) = (Counters::default(), Counters::default());
        registry.register("store_requests", "Calls, by kind", requests.clone());
        registry.register("store_failures", "Calls that failed, by cause", failures.clone());
        registry.register("store_stored_bytes", "Bytes in blobs", ledger.stored_gauge.clone());
        if let Some(quota) = quota {
            let gauge: Gauge = Gauge::default();
            gauge.set(quota.try_into().unwrap_or(i64::MAX));
            registry.register("store_quota_bytes", "The most that blobs may take", gauge);
        }
        Ok(Self { ledger, guests: None, read_batch_len, requests, failures })
    }

    /// Returns the call's last item.
    fn perform(&self, call: Call<'_>, outbox: &mut Outbox<'_, '_>) -> io::Result<u8> {
        let count = |kind| self.requests.get_or_create(&[("kind", kind)]).inc();
        if outbox.responder.guest().is_some() && !matches!(call, Call::Read(..) | Call::List(_)) {
            return Err(carry(error!(NotAllowed, "only the operator's location may change this")));
        }
        let is_done = match call {
            Call::Read(reads, patience) => {
                count("read");
                if patience > Duration::ZERO
                    && !self.ledger.wait_for(&reads, patience.min(MAX_WAIT))?
                    && patience > MAX_WAIT
                {
                    return Ok(item::PAUSED);
                }
                self.read(&reads, outbox).map(|()| true)?
            }
            Call::Put(name, bytes) => {
                count("put");
                self.ledger.put(name, bytes).map(|()| true)?
            }
            Call::PutIfAbsent(name, bytes) => {
                count("put_if_absent");
                self.ledger.put_if_absent(name, bytes)?
            }
            Call::Append(log, numbers, bytes) => {
                count("append");
                let appended = self.ledger.append(log, numbers, bytes)?;
                appended.earlier.into_iter().try_for_each(|entry| outbox.blob(entry))?;
                appended.is_stored
            }
            Call::Delete(names) => {
                count("delete");
                self.ledger.delete_many(&names).map(|()| true)?
            }
            Call::List(prefix) => {
                count("list");
                for blob in self.ledger.list(prefix)?.iter().filter(|it| is_servable(&it.name)) {
                    let frame = outbox.item(item::ENTRY, 2 + blob.name.len() + 8 + 16)?;
                    push_text(frame, &blob.name);
                    frame.push(&blob.len.to_be_bytes());
                    frame.push(&blob.stamp.to_be_bytes());
                }
                true
            }
        };
        Ok(if is_done { item::DONE } else { item::TAKEN })
    }

    fn read(&self, reads: &[Read<'_>], outbox: &mut Outbox<'_, '_>) -> io::Result<()> {
        let longest = (outbox.responder.frame_limit() - BLOB_HEADER_LEN) as u64;
        let too_large = || carry(error!(TooLarge, "a read can return {}", size(longest)));
        let expected = self.ledger.expected_lens(reads);
        if expected.iter().any(|len| *len > longest) {
            return Err(too_large());
        }
        let mut next = 0;
        while next < reads.len() {
            let (mut batch, mut batch_len) = (Vec::new(), 0);
            while next + batch.len() < reads.len() && batch_len < self.read_batch_len {
                let at = next + batch.len();
                batch_len += expected[at];
                batch.push(cut(&reads[at], expected[at]));
            }
            let _lease = outbox.responder.lease(batch_len as usize);
            for mut blob in self.ledger.read_many(&batch)? {
                if blob.as_ref().is_some_and(|bytes| bytes.len() as u64 > expected[next]) {
                    let (name, range) = cut(&reads[next], longest);
                    blob = self.ledger.read(name, range)?;
                }
                match blob {
                    Some(bytes) if bytes.len() as u64 > longest => return Err(too_large()),
                    Some(bytes) => outbox.blob(bytes)?,
                    None => outbox.item(item::ABSENT, 0).map(drop)?,
                }
                next += 1;
            }
            if outbox.frame.len() >= MIN_FRAME_LEN {
                outbox.flush()?;
            }
        }
        Ok(())
    }

    fn report(&self, error: io::Error, outbox: &mut Outbox<'_, '_>) -> io::Result<()> {
        let (is_transient, error) = (is_transient(&error), Error::from(error));
        let (code, label) = match error.kind() {
            _ if is_transient => (cause::NOT_NOW, "not_now"),
            ErrorKind::NotAllowed => (cause::NOT_ALLOWED, "not_allowed"),
            ErrorKind::Full => (cause::FULL, "full"),
            ErrorKind::TooLarge => (cause::TOO_LARGE, "too_large"),
            _ => (cause::OTHER, "other"),
        };
        self.failures.get_or_create(&[("cause", label)]).inc();
        let words = error.to_string();
        let words = &words[..words.floor_char_boundary(MAX_NAME_LEN)];
        let frame = outbox.item(item::FAILED, 3 + words.len())?;
        frame.push(&[code]);
        push_text(frame, words);
        Ok(())
    }
}

impl Service for StoreService {
    fn name(&self) -> ServiceName {
        SERVICE
    }

    fn admits_guest(&self, credential: &Credential) -> io::Result<bool> {
        self.guests.as_ref().map_or(Ok(false), |is_guest| is_guest(credential).map_err(carry))
    }

    fn answer(&self, request: &[u8], responder: &mut Responder<'_>) -> io::Result<()> {
        // A guest may have been turned out since it connected.
        if responder.guest().map(|it| self.admits_guest(&it)).transpose()? == Some(false) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut outbox = Outbox { responder, frame: Frame::default(), is_broken: false };
        let calls = decode(request).ok_or_else(|| carry(error!(Invalid, "a malformed request")));
        let outcome = calls.and_then(|calls| {
            for call in calls {
                let last = self.perform(call, &mut outbox)?;
                outbox.item(last, 0)?;
                if last == item::PAUSED {
                    break;
                }
            }
            Ok(())
        });
        match outcome {
            Err(error) if outbox.is_broken => return Err(error),
            Err(error) => self.report(error, &mut outbox)?,
            Ok(()) => {}
        }
        outbox.flush()
    }

    fn stop(&self) {
        self.ledger.stop();
    }
}
