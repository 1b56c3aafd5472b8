//! One TLS connection, with buffers that keep system calls few and records full.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::Frame;

const RECORD_LEN: usize = 16 << 10;
pub const BUFFER_LEN: usize = 256 << 10;
/// How long a closing end reads on.
pub const LINGER_TIME: Duration = Duration::from_secs(1);

/// A socket whose reads can share one deadline, which a trickle of bytes does not move.
pub struct Socket {
    pub tcp: Arc<TcpStream>,
    pub deadline: Option<Instant>,
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(deadline) = self.deadline {
                let left = deadline.checked_duration_since(Instant::now());
                let left = left.filter(|it| !it.is_zero()).ok_or(ErrorKind::TimedOut)?;
                self.tcp.set_read_timeout(Some(left))?;
            }
            match (&*self.tcp).read(buffer) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => return result.map_err(name_time_out),
            }
        }
    }
}

fn name_time_out(error: io::Error) -> io::Error {
    if error.kind() == ErrorKind::WouldBlock { ErrorKind::TimedOut.into() } else { error }
}

fn closed() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the other end hung up")
}

/// What bytes travel over. A channel needs one whose reads are buffered.
pub trait Carrier: Read {
    fn outlet(&mut self) -> impl Write;
}

impl Carrier for Socket {
    fn outlet(&mut self) -> impl Write {
        &*self.tcp
    }
}

impl Carrier for BufReader<Socket> {
    fn outlet(&mut self) -> impl Write {
        &*self.get_ref().tcp
    }
}

pub struct Channel<C = BufReader<Socket>> {
    tls: rustls::Connection,
    socket: C,
    /// Less than a record of plaintext.
    staged: Vec<u8>,
    /// How much has been sealed and not yet sent.
    queued: usize,
}

impl Channel {
    /// `time` bounds the handshake and all reads until [`Self::allow_silence`] is called.
    pub fn open(
        mut tls: rustls::Connection,
        tcp: Arc<TcpStream>,
        time: Duration,
    ) -> io::Result<Self> {
        tcp.set_nodelay(true)?;
        tcp.set_write_timeout(Some(time))?;
        tls.set_buffer_limit(None);
        let socket = Socket { tcp, deadline: Instant::now().checked_add(time) };
        let socket = BufReader::with_capacity(BUFFER_LEN, socket);
        let mut channel = Self { tls, socket, staged: Vec::new(), queued: 0 };
        // A client's last handshake message stays queued, and leaves with its first request.
        while channel.tls.is_handshaking() {
            channel.send_records()?;
            channel.receive_records()?;
        }
        Ok(channel)
    }

    /// From now on a read or write fails only when nothing has moved for `time`.
    pub fn allow_silence(&mut self, time: Duration) -> io::Result<()> {
        let socket = self.socket.get_mut();
        socket.deadline = None;
        socket.tcp.set_read_timeout(Some(time))?;
        socket.tcp.set_write_timeout(Some(time))
    }

    /// A secret that only the two ends of this connection have.
    pub fn session(&self) -> io::Result<[u8; 32]> {
        self.tls
            .export_keying_material([0; 32], b"EXPERIMENTAL caligo 1 session", None)
            .map_err(io::Error::other)
    }

    /// Whether the other end has neither sent anything nor hung up.
    pub fn is_quiet(&self) -> bool {
        let mut socket = [PollFd::new(&*self.socket.get_ref().tcp, PollFlags::IN)];
        self.socket.buffer().is_empty() && poll(&mut socket, Some(&Timespec::default())) == Ok(0)
    }

    /// Sends a last header. Closing with bytes unread would reset the connection, and might
    /// destroy the header, so it reads on for a moment.
    pub fn close_with(mut self, header: &[u8]) {
        let socket = self.socket.get_mut();
        socket.deadline = Some(Instant::now() + LINGER_TIME);
        let tcp = socket.tcp.clone();
        if self.send(header, &Frame::default()).and_then(|()| tcp.shutdown(Shutdown::Write)).is_ok()
        {
            let _ = io::copy(&mut self.socket, &mut io::sink());
        }
    }

    /// Goes on over another carrier, which is given the socket and the bytes read from it so far.
    pub fn move_to<C>(
        self,
        carrier: impl FnOnce(Arc<TcpStream>, &[u8]) -> io::Result<C>,
    ) -> io::Result<Channel<C>> {
        let Self { tls, socket, staged, queued } = self;
        let socket = carrier(socket.get_ref().tcp.clone(), socket.buffer())?;
        Ok(Channel { tls, socket, staged, queued })
    }
}

impl<C: Carrier> Channel<C> {
    pub fn carrier(&self) -> &C {
        &self.socket
    }

    pub fn carrier_mut(&mut self) -> &mut C {
        &mut self.socket
    }

    pub fn send(&mut self, header: &[u8], frame: &Frame<'_>) -> io::Result<()> {
        self.write(header)?;
        frame.parts().try_for_each(|part| self.write(part))?;
        self.flush()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.seal_staged()?;
        self.send_records()
    }

    /// Sends the whole records, if they hold `len` bytes or more.
    pub fn send_if_at_least(&mut self, len: usize) -> io::Result<()> {
        if self.queued >= len { self.send_records() } else { Ok(()) }
    }

    /// Only whole records are sealed here, so their sizes do not show where a frame's parts end.
    pub fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        if !self.staged.is_empty() {
            let (head, rest) = bytes.split_at(bytes.len().min(RECORD_LEN - self.staged.len()));
            self.staged.extend_from_slice(head);
            if self.staged.len() == RECORD_LEN {
                self.seal_staged()?;
            }
            bytes = rest;
        }
        let (records, rest) = bytes.split_at(bytes.len() - bytes.len() % RECORD_LEN);
        records.chunks(RECORD_LEN).try_for_each(|record| self.seal(record))?;
        self.staged.extend_from_slice(rest);
        Ok(())
    }

    fn seal_staged(&mut self) -> io::Result<()> {
        let mut staged = std::mem::take(&mut self.staged);
        self.seal(&staged)?;
        staged.clear();
        self.staged = staged;
        Ok(())
    }

    fn seal(&mut self, record: &[u8]) -> io::Result<()> {
        if self.queued + record.len() > BUFFER_LEN {
            self.send_records()?;
        }
        self.queued += record.len();
        self.tls.writer().write_all(record)
    }

    fn send_records(&mut self) -> io::Result<()> {
        while self.tls.wants_write() {
            match self.tls.write_tls(&mut self.socket.outlet()) {
                Err(error) if error.kind() != ErrorKind::Interrupted => {
                    return Err(name_time_out(error));
                }
                _ => {}
            }
        }
        self.queued = 0;
        Ok(())
    }

    fn receive_records(&mut self) -> io::Result<()> {
        if self.tls.read_tls(&mut self.socket)? == 0 {
            return Err(closed());
        }
        self.tls.process_new_packets().map(drop).map_err(|error| {
            // The alert is a courtesy.
            let _ = self.send_records();
            io::Error::new(ErrorKind::InvalidData, error)
        })
    }

    /// Hands the next `len` bytes to `take`, as they are decrypted.
    pub fn receive(&mut self, mut len: usize, mut take: impl FnMut(&[u8])) -> io::Result<()> {
        while len > 0 {
            self.await_byte()?;
            let mut reader = self.tls.reader();
            let bytes = reader.fill_buf()?;
            let taken = bytes.len().min(len);
            take(&bytes[..taken]);
            reader.consume(taken);
            len -= taken;
        }
        Ok(())
    }

    /// Returns when the next byte has been decrypted, and leaves it there.
    pub fn await_byte(&mut self) -> io::Result<()> {
        loop {
            match self.tls.reader().fill_buf() {
                Ok([]) => return Err(closed()),
                Ok(_) => return Ok(()),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.receive_records()?,
                // Every read knows its length, so a missing close_notify cannot hide a cut.
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(closed()),
                Err(error) => return Err(error),
            }
        }
    }

    /// Appends the next `len` bytes. The caller has checked `len`.
    pub fn receive_into(&mut self, len: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        buffer.try_reserve_exact(len)?;
        self.receive(len, |bytes| buffer.extend_from_slice(bytes))
    }

    pub fn receive_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        let mut filled = 0;
        self.receive(buffer.len(), |bytes| {
            buffer[filled..][..bytes.len()].copy_from_slice(bytes);
            filled += bytes.len();
        })
    }

    pub fn receive_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut array = [0; N];
        self.receive_exact(&mut array).map(|()| array)
    }
}
