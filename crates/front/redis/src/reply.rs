//! Writes replies, in either version of the protocol.

/// The version that a connection speaks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Resp2 = 2,
    Resp3 = 3,
}

/// The text of an error reply, which starts with its code. It may quote what the client sent.
pub struct Complaint(Vec<u8>);

impl<T: Into<Vec<u8>>> From<T> for Complaint {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl Complaint {
    /// Quotes the start of `word`.
    pub fn quoting(before: &str, word: &[u8], after: &str) -> Self {
        Self([before.as_bytes(), b"'", excerpt(word, EXCERPT_LEN), b"'", after.as_bytes()].concat())
    }
}

/// How much of a word an error quotes.
pub const EXCERPT_LEN: usize = 128;

/// At most `len` bytes, up to the first zero, as in Redis.
pub fn excerpt(word: &[u8], len: usize) -> &[u8] {
    &word[..word.iter().take(len).take_while(|&&byte| byte != 0).count()]
}

/// Appends replies to a buffer.
pub struct Reply<'a> {
    pub out: &'a mut Vec<u8>,
    pub protocol: Protocol,
}

impl Reply<'_> {
    pub fn ok(&mut self) {
        self.status("OK");
    }

    pub fn status(&mut self, text: &'static str) {
        self.out.push(b'+');
        self.line(text.as_bytes());
    }

    /// Line breaks become spaces, so that nothing quoted can pass for the next reply.
    pub fn error(&mut self, complaint: &Complaint) {
        let tame = |&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
        self.out.push(b'-');
        self.out.extend(complaint.0.iter().map(tame));
        self.line(b"");
    }

    pub fn integer(&mut self, number: i64) {
        self.out.extend_from_slice(if number < 0 { b":-" } else { b":" });
        self.digits(number.unsigned_abs());
    }

    pub fn count(&mut self, count: usize) {
        self.header(b':', count);
    }

    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        self.header(b'$', bytes.as_ref().len());
        self.line(bytes.as_ref());
    }

    pub fn bulks<const N: usize>(&mut self, words: [&str; N]) {
        words.iter().for_each(|word| self.bulk(word));
    }

    /// Text for people, which a client shows without escapes.
    pub fn text(&mut self, text: &str) {
        if self.protocol == Protocol::Resp2 {
            return self.bulk(text);
        }
        self.header(b'=', "txt:".len() + text.len());
        self.out.extend_from_slice(b"txt:");
        self.line(text.as_bytes());
    }

    pub fn null(&mut self) {
        self.line(if self.protocol == Protocol::Resp2 { b"$-1" } else { b"_" });
    }

    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    pub fn set(&mut self, len: usize) {
        self.header(if self.protocol == Protocol::Resp2 { b'*' } else { b'~' }, len);
    }

    pub fn map(&mut self, pairs: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(2 * pairs),
            Protocol::Resp3 => self.header(b'%', pairs),
        }
    }

    fn header(&mut self, marker: u8, number: usize) {
        self.out.push(marker);
        self.digits(number as u64);
    }

    fn digits(&mut self, mut number: u64) {
        let mut digits = [0; 20];
        let mut start = digits.len();
        while number > 0 || start == digits.len() {
            start -= 1;
            digits[start] = b'0' + (number % 10) as u8;
            number /= 10;
        }
        self.line(&digits[start..]);
    }

    fn line(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
        self.out.extend_from_slice(b"\r\n");
    }
}
