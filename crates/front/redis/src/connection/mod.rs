//! One connection: it gathers all that has arrived, runs it in one call, and answers.
//!
//! It reads nothing during a call, or while it holds too much unsent output. TCP then slows the
//! client, so that overload fills no queue here.

mod budget;
mod outbox;
mod socket;
#[cfg(test)]
mod tests;

use std::io;
use std::net::TcpStream;
use std::time::Instant;

pub use budget::Budget;
pub use outbox::Outbox;

use crate::batch::Batch;
use crate::commands::{Session, Taken};
use crate::meters::Refusal;
use crate::parser::Parser;
use crate::proxy::Shared;
use crate::reply::Complaint;
use socket::{Arrival, Socket};

/// Why a batch ends.
enum Pause {
    /// Nothing more has arrived.
    Drained,
    /// What follows belongs in the next one.
    Full,
    /// It is the last.
    Close,
    /// It is the last, and the client is owed nothing.
    HangUp,
}

struct Connection<'a> {
    shared: &'a Shared,
    socket: Socket<'a>,
    parser: Parser,
    session: Session<'a>,
    batch: Batch,
}

pub fn serve(shared: &Shared, tcp: TcpStream, id: usize) {
    let Ok(socket) = Socket::new(shared, tcp) else { return };
    let session = Session::new(shared, id);
    let connection =
        Connection { shared, socket, parser: Parser::default(), session, batch: Batch::default() };
    // A failed socket leaves nobody to tell.
    let _ = connection.converse();
}

impl Connection<'_> {
    fn converse(mut self) -> io::Result<()> {
        loop {
            let pause = self.gather();
            self.batch.run(&mut self.socket.outbox);
            match pause {
                Pause::HangUp => return Ok(()),
                Pause::Close => return self.socket.close(self.session.is_stranger()),
                Pause::Full => self.wait_for_room()?,
                Pause::Drained => {
                    self.socket.send()?;
                    self.socket.wait(true, self.session.deadline())?;
                    self.wait_for_room()?;
                }
            }
        }
    }

    fn wait_for_room(&mut self) -> io::Result<()> {
        loop {
            self.socket.send()?;
            if self.has_room() || self.shared.is_stopping() || self.is_late() {
                return Ok(());
            }
            self.socket.wait(false, self.session.deadline())?;
        }
    }

    /// The budget is for clients that write a whole pipeline before they read. One that reads as
    /// it goes is simply waited for.
    fn has_room(&self) -> bool {
        self.socket.outbox.len() <= self.session.bounds().allowance
            || (!self.session.is_stranger()
                && !self.socket.is_being_read()
                && self.shared.budget.has_room())
    }

    fn is_late(&self) -> bool {
        self.session.deadline().is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn gather(&mut self) -> Pause {
        let mut parsed_len = 0;
        loop {
            // Tested for each command, since a login may take an epoch.
            if self.shared.is_stopping() {
                return Pause::Close;
            }
            if self.is_late() {
                return self.turn_away(Refusal::LoginTime, "NOAUTH no login in time".into());
            }
            if let Some(request) = self.parser.request() {
                match self.session.take(request, &mut self.batch) {
                    Taken::Yes => self.parser.dismiss(),
                    Taken::NotYet => return Pause::Full,
                    Taken::Quit => return Pause::Close,
                    Taken::Http => {
                        self.shared.meters.refuse(Refusal::Protocol);
                        return Pause::HangUp;
                    }
                }
            }
            let bounds = self.session.bounds();
            if parsed_len + self.batch.ready_len() >= bounds.batch_len {
                return Pause::Full;
            }
            match self.socket.receive() {
                Arrival::Bytes => {}
                Arrival::Nothing => return Pause::Drained,
                Arrival::End => return Pause::Close,
            }
            let mut input = self.socket.unread();
            if let Err(malformed) = self.parser.feed(&mut input, bounds) {
                let complaint = malformed.complaint(self.session.is_stranger());
                return self.turn_away(Refusal::Protocol, complaint);
            }
            let len = self.socket.unread().len() - input.len();
            self.socket.consume(len);
            parsed_len += len;
        }
    }

    fn turn_away(&mut self, refusal: Refusal, complaint: Complaint) -> Pause {
        self.shared.meters.refuse(refusal);
        self.batch.reply(self.session.protocol()).error(&complaint);
        Pause::Close
    }
}
