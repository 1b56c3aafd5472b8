//! Just enough of S3, on loopback, with a hook that makes it misbehave.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use caligo_store::{MemoryStore, Store};
use parking_lot::Mutex;

/// How one request is answered.
#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    /// As S3 would.
    Honest,
    /// With this status and error code, and no effect.
    Refuse(u16, &'static str),
    /// With this body, and no effect.
    Say(&'static str),
    /// Not at all, though it takes effect.
    DropReply,
    /// As if it had no `If-None-Match`.
    IgnoreCondition,
}

type Moods = dyn Fn(usize, &str) -> Mood + Send + Sync;

/// One bucket, named `bucket`. It serves until its process ends.
pub struct MockS3 {
    /// Where it listens.
    pub socket: SocketAddr,
    /// What it holds.
    pub objects: MemoryStore,
    /// The head of each request so far.
    pub heads: Mutex<Vec<String>>,
    moods: Box<Moods>,
}

fn refusal(status: u16, code: &str) -> (u16, String, Vec<u8>) {
    (status, String::new(), format!("<Error><Code>{code}</Code></Error>").into())
}

impl MockS3 {
    /// `moods` chooses from a request's number and its head, in lower case.
    pub fn start(moods: impl Fn(usize, &str) -> Mood + Send + Sync + 'static) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (socket, moods) = (listener.local_addr().unwrap(), Box::new(moods));
        let mock = Arc::new(Self {
            socket,
            objects: MemoryStore::default(),
            heads: Mutex::default(),
            moods,
        });
        let own = mock.clone();
        thread::spawn(move || {
            for tcp in listener.incoming().flatten() {
                let own = own.clone();
                thread::spawn(move || own.serve(&tcp));
            }
        });
        mock
    }

    /// The variables with which a child process reaches this mock, and nothing else.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        crate::minio::variables_for(self.socket)
    }

    fn serve(&self, mut tcp: &TcpStream) -> io::Result<()> {
        tcp.set_nodelay(true)?;
        let mut reader = BufReader::new(tcp);
        loop {
            let mut head = String::new();
            while !head.ends_with("\r\n\r\n") {
                if reader.read_line(&mut head)? == 0 {
                    return Ok(());
                }
            }
            let head = head.to_lowercase();
            let mut body =
                vec![0; header(&head, "content-length: ").map_or(0, |it| it.parse().unwrap())];
            reader.read_exact(&mut body)?;
            let mut heads = self.heads.lock();
            let mood = (self.moods)(heads.len(), &head);
            heads.push(head.clone());
            drop(heads);
            let (status, headers, body) = match mood {
                Mood::Refuse(status, code) => refusal(status, code),
                Mood::Say(text) => (200, String::new(), text.into()),
                _ => self.answer(&head, &body, mood)?,
            };
            if mood == Mood::DropReply {
                return Ok(());
            }
            let head = format!(
                "HTTP/1.1 {status} X\r\nETag: \"e\"\r\n{headers}Content-Length: {}\r\n\r\n",
                body.len()
            );
            tcp.write_all(&[head.as_bytes(), &body].concat())?;
        }
    }

    fn answer(&self, head: &str, body: &[u8], mood: Mood) -> io::Result<(u16, String, Vec<u8>)> {
        let (method, target) = (head.split(' ').next().unwrap(), head.split(' ').nth(1).unwrap());
        let key = target.trim_start_matches("/bucket/");
        let ok = |body: String| (200, String::new(), body.into_bytes());
        Ok(match method {
            "put" if head.contains("if-none-match: *") && mood != Mood::IgnoreCondition => {
                let is_created = self.objects.put_if_absent(key, body)?;
                if is_created { ok(String::new()) } else { refusal(412, "PreconditionFailed") }
            }
            "put" => self.objects.put(key, body).map(|()| ok(String::new()))?,
            "post" => {
                let mut reply = String::new();
                for rest in String::from_utf8_lossy(body).split("<Key>").skip(1) {
                    let key = rest.split_once('<').unwrap().0;
                    self.objects.delete(key)?;
                    reply += &format!("<Deleted><Key>{key}</Key></Deleted>");
                }
                ok(format!("<DeleteResult>{reply}</DeleteResult>"))
            }
            _ if target.contains("list-type") => {
                let prefix = target.split_once("prefix=").map_or("", |it| it.1).replace("%2f", "/");
                let mut reply = String::new();
                for blob in self.objects.list(prefix.trim_end_matches('/'))? {
                    reply += &format!(
                        "<Contents><Key>{}</Key><Size>{}</Size><ETag>{}</ETag><LastModified>2020-01-01T00:00:00Z</LastModified></Contents>",
                        blob.name, blob.len, blob.stamp
                    );
                }
                ok(format!("<ListBucketResult>{reply}</ListBucketResult>"))
            }
            _ => match (self.objects.read(key, 0..u64::MAX)?, header(head, "range: bytes=")) {
                (None, _) => refusal(404, "NoSuchKey"),
                (Some(bytes), None) => (200, String::new(), bytes),
                (Some(bytes), Some(range)) => part(&bytes, range),
            },
        })
    }
}

fn header<'a>(head: &'a str, start: &str) -> Option<&'a str> {
    head.lines().find_map(|line| line.strip_prefix(start))
}

fn part(bytes: &[u8], range: &str) -> (u16, String, Vec<u8>) {
    let (first, last) = range.split_once('-').unwrap();
    let first: usize = first.parse().unwrap();
    if first >= bytes.len() {
        return refusal(416, "InvalidRange");
    }
    let last = last.parse().unwrap_or(usize::MAX).min(bytes.len() - 1);
    (
        206,
        format!("Content-Range: bytes {first}-{last}/{}\r\n", bytes.len()),
        bytes[first..=last].into(),
    )
}
