//! Loads for anything that speaks the Redis protocol.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use crate::bench::Bench;

const CONNECTIONS: u64 = 50;
const PACED_CONNECTIONS: u64 = 8;
const WARM_UP: Duration = Duration::from_secs(3);
const PACED_TIME: Duration = Duration::from_secs(12);

#[derive(Clone, Copy)]
pub struct Served {
    pub per_second: f64,
    pub mean_ms: f64,
}

impl std::fmt::Display for Served {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:.1}K/s at {:.0} ms", self.per_second / 1e3, self.mean_ms)
    }
}

/// Stores every key that `redis-benchmark -r OBJECTS` asks for.
pub fn fill(port: u16, objects: u64, len: usize) {
    let value = "v".repeat(len);
    let fill_part = |part| {
        let mut tcp = BufReader::new(TcpStream::connect(("127.0.0.1", port)).unwrap());
        for keys in Vec::from_iter((part..objects).step_by(16)).chunks(4000) {
            let commands: String =
                keys.iter().map(|key| format!("SET key:{key:012} {value}\r\n")).collect();
            tcp.get_mut().write_all(commands.as_bytes()).unwrap();
            (&mut tcp).lines().take(keys.len()).for_each(|line| assert_eq!(line.unwrap(), "+OK"));
        }
    };
    thread::scope(|scope| (0..16).for_each(|part| drop(scope.spawn(move || fill_part(part)))));
}

/// `redis-benchmark`, which keeps `in_flight` requests outstanding.
pub fn load_line(port: u16, test: &str, (in_flight, requests): (u64, u64)) -> String {
    let depth = in_flight / CONNECTIONS;
    format!(
        "redis-benchmark -p {port} -t {test} -d 160 -r 2000000 -c {CONNECTIONS} -P {depth} -n {requests} --csv"
    )
}

pub fn closed(bench: &Bench, port: u16, test: &str, load: (u64, u64)) -> Served {
    let csv = bench.run(&load_line(port, test, load));
    let field = |at| {
        csv.lines().last().unwrap().split(',').nth(at).unwrap().trim_matches('"').parse().unwrap()
    };
    Served { per_second: field(1), mean_ms: field(2) }
}

/// Reads at an even rate, whatever the replies do. Latency counts from when each was due.
pub fn paced(port: u16, per_second: f64) -> Served {
    let (start, gap) =
        (Instant::now(), Duration::from_secs_f64(PACED_CONNECTIONS as f64 / per_second));
    let count = PACED_TIME.div_duration_f64(gap) as u32;
    let send = |mut tcp: &TcpStream| {
        let mut sent = 0;
        while sent < count {
            thread::sleep(Duration::from_millis(2));
            let due = count.min(start.elapsed().div_duration_f64(gap) as u32 + 1);
            tcp.write_all("EXISTS key\r\n".repeat((due - sent) as usize).as_bytes()).unwrap();
            sent = due;
        }
    };
    let connection = || {
        let tcp = TcpStream::connect(("127.0.0.1", port)).unwrap();
        tcp.set_nodelay(true).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| send(&tcp));
            let replies = (0..count)
                .zip(BufReader::new(&tcp).lines())
                .inspect(|(_, line)| assert_eq!(line.as_ref().unwrap(), ":0"));
            let waits: Vec<_> = replies
                .filter(|(at, _)| gap * *at > WARM_UP)
                .map(|(at, _)| start.elapsed() - gap * at)
                .collect();
            waits.iter().sum::<Duration>().as_secs_f64() * 1e3 / waits.len() as f64
        })
    };
    let means = thread::scope(|scope| {
        let connections: Vec<_> = (0..PACED_CONNECTIONS).map(|_| scope.spawn(connection)).collect();
        connections.into_iter().map(|it| it.join().unwrap()).sum::<f64>()
    });
    Served { per_second, mean_ms: means / PACED_CONNECTIONS as f64 }
}
