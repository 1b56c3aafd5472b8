//! Lends the owner's engine to guests.

use std::collections::HashMap;
use std::fs::{self, Permissions};
use std::io;
use std::net::Shutdown;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::thread;
use std::time::Duration;

use caligo_crypto::{MasterKey, PrfKey};
use caligo_host::unless_missing;
use caligo_records::{Records, Upkeep};
use caligo_report::{Context, Result, error, show_path};
use caligo_sync::SyncEngine;
use parking_lot::Mutex;

use super::Ownership;
use super::wire::{GUEST_KEY, Hello, PROTOCOL, Request, Welcome, at_socket, receive, send};

pub struct Host<'a> {
    engine: &'a SyncEngine,
    drip_time: Duration,
    guest_key: PrfKey,
    listener: UnixListener,
    /// A guest keeps its seat until its last request has been carried out. `None` once closed.
    seats: Mutex<Option<HashMap<u32, UnixStream>>>,
}

/// Sends the guests away, even if the host's own work panics.
struct Closing<'a>(&'a Host<'a>);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        for stream in self.0.seats.lock().take().unwrap_or_default().values() {
            let _ = stream.shutdown(Shutdown::Both);
        }
        // This wakes the thread that waits for guests.
        let _ = rustix::net::shutdown(&self.0.listener, rustix::net::Shutdown::Both);
    }
}

impl<'a> Host<'a> {
    pub fn open(
        _: &Ownership,
        dir: &Path,
        master: &MasterKey,
        engine: &'a SyncEngine,
        drip_time: Duration,
    ) -> Result<Self> {
        let listen = |socket| {
            unless_missing(fs::remove_file(&socket))?;
            let listener = UnixListener::bind(&socket)?;
            fs::set_permissions(&socket, Permissions::from_mode(0o600)).map(|()| listener)
        };
        let listener =
            at_socket(dir, listen).context(|| format!("a socket in {}", show_path(dir)))?;
        let seats = Mutex::new(Some(HashMap::new()));
        Ok(Self { engine, drip_time, guest_key: master.prf_key(GUEST_KEY), listener, seats })
    }

    /// Takes guests for as long as `work` runs.
    pub fn serve_during<T>(&self, work: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            let _closing = Closing(self);
            scope.spawn(move || {
                for (seat, stream) in (1..).zip(self.listener.incoming()) {
                    let mut seats = self.seats.lock();
                    let Some(seats) = seats.as_mut() else { return };
                    let Ok((copy, stream)) = stream.and_then(|it| Ok((it.try_clone()?, it))) else {
                        continue;
                    };
                    seats.insert(seat, copy);
                    scope.spawn(move || {
                        // A guest may leave at any time.
                        let _ = self.attend(seat, &stream);
                        self.seats.lock().as_mut().map(|seats| seats.remove(&seat));
                    });
                }
            });
            work()
        })
    }

    fn attend(&self, seat: u32, stream: &UnixStream) -> io::Result<()> {
        let Hello { protocol, proof } = receive(stream)?;
        let engine = self.engine;
        let welcome = if protocol != PROTOCOL {
            Err(error!(NotNow, "another version of Caligo is dripping this vault; restart it"))
        } else if !self.guest_key.verifies(b"", &proof) {
            Err(error!(NotAllowed, "the running drip has another key"))
        } else {
            Ok(Welcome { seat, limits: engine.limits(), drip_time: self.drip_time })
        };
        send(stream, &welcome)?;
        welcome.map_err(io::Error::other)?;
        loop {
            match receive(stream)? {
                Request::Get(ids) => send(stream, &engine.get(&ids)),
                Request::Put(records) => send(stream, &engine.put(records)),
                Request::Delete(ids) => send(stream, &engine.delete(&ids)),
                Request::Swap(id, expected, value) => {
                    send(stream, &engine.swap(id, expected, value))
                }
                Request::Usage => send(stream, &engine.usage()),
                Request::Flush => send(stream, &engine.flush().map(drop)),
                Request::CheckWritable => send(stream, &engine.check_writable()),
                Request::IsSeated(seat) => send(stream, &Result::<_>::Ok(self.is_seated(seat))),
                Request::Grow(capacity) => {
                    send(stream, &engine.grow(capacity).map(|()| engine.limits()))
                }
                Request::Trouble => send(stream, &engine.drip_trouble().map_or(Ok(()), Err)),
                Request::CatchUp => send(stream, &engine.catch_up()),
            }?;
        }
    }

    fn is_seated(&self, seat: u32) -> bool {
        self.seats.lock().as_ref().is_none_or(|seats| seats.contains_key(&seat))
    }
}
