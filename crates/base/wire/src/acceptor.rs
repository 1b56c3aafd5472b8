//! A thread that accepts connections until it is dropped.

use std::io::{self, ErrorKind};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

/// Accepts connections until it is dropped.
pub struct Acceptor {
    alarm: UnixStream,
    thread: Option<JoinHandle<()>>,
}

impl Acceptor {
    /// Hands each connection to `accepted`, on one thread.
    pub fn start(
        listener: TcpListener,
        mut accepted: impl FnMut(TcpStream) + Send + 'static,
    ) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let (alarm, bell) = UnixStream::pair()?;
        let thread = thread::Builder::new().name("accept".into()).spawn(move || {
            loop {
                let mut watched =
                    [PollFd::new(&bell, PollFlags::IN), PollFd::new(&listener, PollFlags::IN)];
                if poll(&mut watched, None).is_ok() && !watched[0].revents().is_empty() {
                    return;
                }
                match listener
                    .accept()
                    .and_then(|(tcp, _)| tcp.set_nonblocking(false).map(|()| tcp))
                {
                    Ok(tcp) => accepted(tcp),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    // Out of file descriptors, most likely. Some will come back.
                    Err(_) => thread::sleep(Duration::from_millis(20)),
                }
            }
        })?;
        Ok(Self { alarm, thread: Some(thread) })
    }
}

impl Drop for Acceptor {
    fn drop(&mut self) {
        let _ = self.alarm.shutdown(Shutdown::Both);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
