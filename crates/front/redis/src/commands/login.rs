//! `AUTH`, `HELLO` and `RESET`: who a connection is, and which protocol it speaks.

use std::rc::Rc;
use std::time::{Duration, Instant};

use caligo_report::ErrorKind;

use super::about::{REDIS_VERSION, SERVER_NAME};
use super::client::checked_name;
use super::{Answer, SYNTAX, Session};
use crate::batch::User;
use crate::meters::Refusal;
use crate::parser::{Request, integer};
use crate::reply::{Complaint, Protocol, Reply};

const DEFAULT: &[u8] = b"default";
const WRONG_PASSWORD: &str = "WRONGPASS invalid username-password pair or user is disabled.";
const NO_PASSWORD: &str = "ERR AUTH <password> called without any password configured for the \
    default user. Are you sure your configuration is correct?";
const HELLO_FROM_STRANGER: &str = "NOAUTH HELLO must be called with the client already \
    authenticated, otherwise the HELLO AUTH <user> <pass> option can be used to authenticate the \
    client and select the RESP protocol version at the same time";
/// The cause may name nodes, and a stranger is not told of those.
const NO_VERDICT: &str = "ERR the service could not check the password; try again";

pub enum Standing {
    Stranger { deadline: Instant },
    User(Rc<User>),
}

impl Session<'_> {
    pub(super) fn auth(&mut self, request: &Request, reply: &mut Reply<'_>) -> Answer {
        match request.count() {
            2 if self.shared.password.is_none() => return Err(NO_PASSWORD.into()),
            2 => self.log_in(DEFAULT, request.word(1))?,
            3 => self.log_in(request.word(1), request.word(2))?,
            _ => return Err(SYNTAX.into()),
        }
        reply.ok();
        Ok(())
    }

    /// One that fails changes nothing.
    pub(super) fn hello(&mut self, request: &Request, reply: &mut Reply<'_>) -> Answer {
        let protocol = match integer(request.word(1)) {
            _ if request.count() == 1 => self.protocol,
            Some(2) => Protocol::Resp2,
            Some(3) => Protocol::Resp3,
            Some(_) => return Err("NOPROTO unsupported protocol version".into()),
            None => return Err("ERR Protocol version is not an integer or out of range".into()),
        };
        let (mut login, mut name, mut at) = (None, None, 2);
        while at < request.count() {
            if request.says(at, "auth") && at + 2 < request.count() {
                (login, at) = (Some((request.word(at + 1), request.word(at + 2))), at + 3);
            } else if request.says(at, "setname") && at + 1 < request.count() {
                (name, at) = (Some(checked_name(request.word(at + 1))?), at + 2);
            } else {
                let option = request.word(at);
                return Err(Complaint::quoting("ERR Syntax error in HELLO option ", option, ""));
            }
        }
        match login {
            Some((user, password)) => self.log_in(user, password)?,
            None if self.is_stranger() => return Err(HELLO_FROM_STRANGER.into()),
            None => {}
        }
        if let Some(name) = name {
            self.name = name;
        }
        (self.protocol, reply.protocol) = (protocol, protocol);
        self.greet(reply);
        Ok(())
    }

    fn greet(&self, reply: &mut Reply<'_>) {
        reply.map(7);
        reply.bulks(["server", SERVER_NAME, "version", REDIS_VERSION, "proto"]);
        reply.count(self.protocol as usize);
        reply.bulk("id");
        reply.count(self.id);
        reply.bulks(["mode", "standalone", "role", "master", "modules"]);
        reply.array(0);
    }

    /// Makes the connection as it was when it arrived.
    pub(super) fn reset(&mut self) {
        (self.protocol, self.name, self.is_in_transaction) =
            (Protocol::Resp2, String::new(), false);
        if self.shared.password.is_none() {
            self.standing = Standing::User(self.default_user());
        } else if !self.is_stranger() {
            // A stranger keeps the deadline that it has, or it could stay for ever.
            self.standing = Standing::stranger(self.shared.patience.login_time);
        }
    }

    fn log_in(&mut self, name: &[u8], password: &[u8]) -> Answer {
        let user = if name == DEFAULT {
            let is_right = self.shared.password.is_none_or(|own| own == blake3::hash(password));
            is_right.then(|| self.default_user())
        } else {
            match self.shared.backend.log_in(name, password) {
                Ok(keys) => Some(Rc::new(User { name: name.into(), keys })),
                Err(error) if error.kind() == ErrorKind::NotAllowed => None,
                Err(_) => return Err(NO_VERDICT.into()),
            }
        };
        let Some(user) = user else {
            self.shared.meters.refuse(Refusal::Password);
            return Err(WRONG_PASSWORD.into());
        };
        self.standing = Standing::User(user);
        Ok(())
    }

    fn default_user(&self) -> Rc<User> {
        Rc::new(User { name: DEFAULT.into(), keys: self.shared.backend.default_user() })
    }
}

impl Standing {
    pub fn stranger(login_time: Duration) -> Self {
        Self::Stranger { deadline: Instant::now() + login_time }
    }
}
