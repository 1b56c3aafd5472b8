//! Lends the owner's engine to guests.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use caligo_crypto::{MasterKey, PrfKey};
use caligo_host::unless_missing;
use caligo_mount::Handle;
use caligo_report::{Context, Result, error, show_path};

use super::hosted::Hosted;
use super::wire::{GUEST_KEY, Hello, PROTOCOL, Request, Welcome, at_socket, receive, send};
use super::{Ownership, Seats};

pub struct Host {
    engine: Arc<dyn Hosted>,
    /// `None` unless it is a sync vault's drip, or a mount that drips.
    drip_time: Option<Duration>,
    guest_key: PrfKey,
    listener: UnixListener,
    seats: Arc<Seats>,
    mount: Option<Handle>,
    may_write: bool,
}

/// Sends the guests away, even if the host's own work panics.
struct Closing<'a>(&'a Host);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.seats.close();
        self.0.engine.cut_calls_short();
        // This wakes the thread that waits for guests.
        let _ = rustix::net::shutdown(&self.0.listener, rustix::net::Shutdown::Both);
    }
}

impl Host {
    pub fn open(
        _: &Ownership,
        dir: &Path,
        master: &MasterKey,
        engine: Arc<dyn Hosted>,
        drip_time: Option<Duration>,
    ) -> Result<Self> {
        let listen = |socket| {
            unless_missing(fs::remove_file(&socket))?;
            let listener = UnixListener::bind(&socket)?;
            fs::set_permissions(&socket, Permissions::from_mode(0o600)).map(|()| listener)
        };
        let listener =
            at_socket(dir, listen).context(|| format!("a socket in {}", show_path(dir)))?;
        let (guest_key, seats) = (master.prf_key(GUEST_KEY), Seats::new(false));
        Ok(Self { engine, drip_time, guest_key, listener, seats, mount: None, may_write: true })
    }

    pub fn with_mount(self, seats: Arc<Seats>, mount: Handle) -> Self {
        Self { seats, mount: Some(mount), ..self }
    }

    /// For a cluster's user, who may be allowed only to read.
    pub fn with_right_to_write(self, may_write: bool) -> Self {
        Self { may_write, ..self }
    }

    /// Takes guests for as long as `work` runs.
    pub fn serve_during<T>(&self, work: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            let _closing = Closing(self);
            scope.spawn(move || {
                let streams = self.listener.incoming().take_while(|_| !self.seats.is_closed());
                for (seat, stream) in (1..).zip(streams.flatten()) {
                    if stream.try_clone().is_ok_and(|copy| self.seats.admit(seat, copy)) {
                        scope.spawn(move || {
                            // A guest may leave at any time.
                            let _ = self.attend(seat, &stream);
                            self.seats.leave(seat);
                        });
                    }
                }
            });
            work()
        })
    }

    /// Brings a mount and its guests to one state, durably.
    fn settle(&self) -> Result<()> {
        self.mount.as_ref().map_or(Ok(()), Handle::settle).and(self.engine.flush())
    }

    fn attend(&self, seat: u32, stream: &UnixStream) -> io::Result<()> {
        let Hello { protocol, proof } = receive(stream)?;
        let engine = &*self.engine;
        let welcome = if protocol != PROTOCOL {
            Err(error!(
                NotNow,
                "another version of Caligo is dripping or mounting this vault; restart it"
            ))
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
                Request::Put(records) => {
                    send(stream, &engine.wait_for_room().and_then(|()| engine.put(records)))
                }
                Request::Delete(ids) => send(stream, &engine.delete(&ids)),
                Request::Swap(id, expected, value) => {
                    send(stream, &engine.swap(id, expected, value))
                }
                Request::Usage => send(stream, &engine.usage()),
                Request::Settle => send(stream, &self.settle()),
                Request::CheckWritable if !self.may_write => {
                    send(stream, &Result::<()>::Err(error!(NotAllowed, "this user may only read")))
                }
                Request::CheckWritable => send(stream, &engine.check_writable()),
                Request::IsSeated(seat) => {
                    send(stream, &Result::<_>::Ok(self.seats.is_taken(seat)))
                }
                Request::Grow(capacity) => {
                    send(stream, &engine.grow(capacity).map(|()| engine.limits()))
                }
                Request::Trouble => send(stream, &engine.trouble().map_or(Ok(()), Err)),
                Request::CatchUp => send(stream, &self.settle().and_then(|()| engine.catch_up())),
            }?;
        }
    }
}
