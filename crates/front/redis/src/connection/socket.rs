//! A socket that never blocks, with what has been read from it and what waits to be written.

use std::io::{self, ErrorKind, Read};
use std::net::{Shutdown, TcpStream};
use std::ops::Range;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::sockopt;

use super::Outbox;
use super::budget::Share;
use crate::meters::Refusal;
use crate::proxy::Shared;

const READ_LEN: usize = 16 << 10;
/// A client that has taken no output for this long is not reading.
const READING_TIME: Duration = Duration::from_millis(10);
/// A client that has sent nothing for this long, after the last reply, has nothing on its way.
const QUIET_TIME: Duration = Duration::from_millis(200);
/// As in Redis. It frees the place of a client whose machine has vanished.
const KEEPALIVE_TIME: Duration = Duration::from_secs(300);

/// What came of an attempt to read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    Bytes,
    Nothing,
    End,
}

pub struct Socket<'a> {
    shared: &'a Shared,
    tcp: TcpStream,
    input: Vec<u8>,
    unread: Range<usize>,
    pub outbox: Outbox,
    share: Share<'a>,
    /// What the outbox held after the last attempt to send.
    held_len: usize,
    sent_at: Instant,
    /// When input last arrived, or replies were last made.
    worked_at: Instant,
    /// The bell never stops ringing, so it is heeded once.
    has_heard_bell: bool,
}

impl<'a> Socket<'a> {
    pub fn new(shared: &'a Shared, tcp: TcpStream) -> io::Result<Self> {
        tcp.set_nonblocking(true)?;
        tcp.set_nodelay(true)?;
        sockopt::set_socket_keepalive(&tcp, true)?;
        sockopt::set_tcp_keepidle(&tcp, KEEPALIVE_TIME)?;
        Ok(Self {
            shared,
            tcp,
            input: vec![0; READ_LEN],
            unread: 0..0,
            outbox: Outbox::default(),
            share: shared.budget.share(),
            held_len: 0,
            sent_at: Instant::now(),
            worked_at: Instant::now(),
            has_heard_bell: false,
        })
    }

    pub fn unread(&self) -> &[u8] {
        &self.input[self.unread.clone()]
    }

    pub fn consume(&mut self, len: usize) {
        self.unread.start += len;
    }

    /// Reads more, unless some is still unread.
    pub fn receive(&mut self) -> Arrival {
        if self.unread.is_empty() {
            self.unread = match self.read() {
                Ok(len) => 0..len,
                Err(arrival) => return arrival,
            };
            self.worked_at = Instant::now();
        }
        Arrival::Bytes
    }

    fn read(&mut self) -> Result<usize, Arrival> {
        match self.tcp.read(&mut self.input).map_err(|error| error.kind()) {
            Err(ErrorKind::WouldBlock | ErrorKind::Interrupted) => Err(Arrival::Nothing),
            Ok(0) | Err(_) => Err(Arrival::End),
            Ok(len) => Ok(len),
        }
    }

    /// Sends what it can, and charges the rest to the budget. It fails if the client is stuck.
    pub fn send(&mut self) -> io::Result<()> {
        if self.outbox.len() > self.held_len {
            self.worked_at = Instant::now();
        }
        if self.outbox.send(&self.tcp)? {
            self.sent_at = Instant::now();
        }
        self.held_len = self.outbox.len();
        self.share.resize(self.held_len.saturating_sub(self.shared.user_bounds.allowance));
        if !self.outbox.is_empty() && self.still_time() >= self.shared.patience.stuck_time {
            self.shared.meters.refuse(Refusal::Stuck);
            return Err(ErrorKind::TimedOut.into());
        }
        Ok(())
    }

    /// Whether the client is taking its output, so that waiting for it is no deadlock.
    pub fn is_being_read(&self) -> bool {
        self.sent_at.elapsed() < READING_TIME
    }

    fn still_time(&self) -> Duration {
        self.sent_at.max(self.worked_at).elapsed()
    }

    /// Waits until output can leave, wanted input arrives, the proxy stops or `deadline` passes.
    /// It may return sooner.
    pub fn wait(&mut self, wants_input: bool, deadline: Option<Instant>) -> io::Result<()> {
        let mut timeout = deadline.map(|it| it.saturating_duration_since(Instant::now()));
        let mut events = if wants_input { PollFlags::IN } else { PollFlags::empty() };
        if !self.outbox.is_empty() {
            events |= PollFlags::OUT;
            // Nothing signals room in the budget. Look again, less often as time passes.
            let pause = self.still_time().clamp(READING_TIME, Duration::from_secs(1));
            timeout = Some(timeout.map_or(pause, |timeout| timeout.min(pause)));
        }
        let mut watched =
            [PollFd::new(&self.tcp, events), PollFd::new(&self.shared.bell, PollFlags::IN)];
        let count = if self.has_heard_bell { 1 } else { 2 };
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        match poll(&mut watched[..count], timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => self.has_heard_bell |= !watched[1].revents().is_empty(),
            Err(errno) => return Err(errno.into()),
        }
        Ok(())
    }

    /// Delivers the last replies. Input is discarded meanwhile, for the client may read nothing
    /// until it has written everything.
    pub fn close(mut self, is_stranger: bool) -> io::Result<()> {
        let mut deadline = None;
        let mut arrival = Arrival::Nothing;
        loop {
            self.send()?;
            if self.outbox.is_empty() {
                return self.linger();
            }
            if is_stranger || self.shared.is_stopping() {
                let now = Instant::now();
                if now >= *deadline.get_or_insert(now + self.shared.patience.grace) {
                    return Ok(());
                }
            }
            self.wait(arrival != Arrival::End, deadline)?;
            arrival = self.read().err().unwrap_or(Arrival::Bytes);
        }
    }

    /// Closing on unread input would reset the connection, and lose the replies on their way.
    fn linger(mut self) -> io::Result<()> {
        self.tcp.shutdown(Shutdown::Write)?;
        self.tcp.set_nonblocking(false)?;
        self.tcp.set_read_timeout(Some(QUIET_TIME))?;
        let start = Instant::now();
        while self.read().is_ok() && start.elapsed() < self.shared.patience.grace {}
        Ok(())
    }
}
