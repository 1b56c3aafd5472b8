//! A long wire: a relay on loopback that delays bytes, and does not limit how many.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use caligo_store::Address;
use parking_lot::Mutex;

/// Relays connections to one server until it is dropped.
pub struct Link {
    socket: SocketAddr,
    shared: Arc<Shared>,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    up: AtomicU64,
    down: AtomicU64,
    round_trips: AtomicU64,
    is_closed: AtomicBool,
    is_down: AtomicBool,
    sockets: Mutex<Vec<Weak<TcpStream>>>,
}

impl Link {
    /// Each direction takes half of `round_trip`. TCP's own handshake is not delayed.
    pub fn start(server: SocketAddr, round_trip: Duration) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (socket, shared) = (listener.local_addr().unwrap(), Arc::<Shared>::default());
        let own = shared.clone();
        let acceptor = thread::spawn(move || {
            for near in listener.incoming().take_while(|_| !own.is_closed.load(SeqCst)).flatten() {
                if !own.is_down.load(SeqCst)
                    && let Ok(far) = TcpStream::connect(server)
                {
                    relay(&own, near.into(), far.into(), round_trip / 2);
                }
            }
        });
        Self { socket, shared, acceptor: Some(acceptor) }
    }

    /// Where clients connect.
    pub fn socket(&self) -> SocketAddr {
        self.socket
    }

    /// The server's address, through this link.
    pub fn reroute(&self, address: &Address) -> Address {
        address.via("127.0.0.1", self.socket.port()).unwrap()
    }

    /// Bytes that clients have sent.
    pub fn bytes_up(&self) -> u64 {
        self.shared.up.load(SeqCst)
    }

    /// Bytes that the server has sent.
    pub fn bytes_down(&self) -> u64 {
        self.shared.down.load(SeqCst)
    }

    /// How often the server has spoken after its client, over all connections.
    pub fn round_trips(&self) -> u64 {
        self.shared.round_trips.load(SeqCst)
    }

    /// While it is down, it breaks every connection, open or new.
    pub fn set_down(&self, is_down: bool) {
        self.shared.is_down.store(is_down, SeqCst);
        if is_down {
            self.cut();
        }
    }

    /// Breaks every open connection. New ones still work.
    pub fn cut(&self) {
        for tcp in self.shared.sockets.lock().drain(..).filter_map(|it| it.upgrade()) {
            let _ = tcp.shutdown(Shutdown::Both);
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        if TcpStream::connect(self.socket).is_ok() {
            let _ = self.acceptor.take().map(JoinHandle::join);
        }
        self.cut();
    }
}

fn relay(shared: &Arc<Shared>, near: Arc<TcpStream>, far: Arc<TcpStream>, delay: Duration) {
    shared.sockets.lock().extend([&near, &far].map(Arc::downgrade));
    let has_asked = Arc::new(AtomicBool::new(false));
    let (up, asking, down) = (shared.clone(), has_asked.clone(), shared.clone());
    carry(near.clone(), far.clone(), delay, move |len| {
        up.up.fetch_add(len, SeqCst);
        asking.store(true, SeqCst);
    });
    carry(far, near, delay, move |len| {
        down.down.fetch_add(len, SeqCst);
        down.round_trips.fetch_add(has_asked.swap(false, SeqCst).into(), SeqCst);
    });
}

fn carry(
    from: Arc<TcpStream>,
    to: Arc<TcpStream>,
    delay: Duration,
    count: impl Fn(u64) + Send + 'static,
) {
    let _ = to.set_nodelay(true);
    let (sender, in_flight) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(len @ 1..) = (&*from).read(&mut buffer) {
            count(len as u64);
            if sender.send((Instant::now() + delay, buffer[..len].to_vec())).is_err() {
                return;
            }
        }
    });
    thread::spawn(move || {
        let _ = in_flight.iter().try_for_each(|(due, bytes): (Instant, Vec<u8>)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            (&*to).write_all(&bytes)
        });
        let _ = to.shutdown(Shutdown::Write);
    });
}
