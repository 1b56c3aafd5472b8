//! A sharing service and one of its users. Every step is a whole command.
//!
//! Founding a service costs more than a trial, so each serves one trial after another.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use caligo_audit::{Action, View};
use caligo_host::Clock;
use caligo_report::{Progress, Result, fail};
use caligo_share::{ENTRY_LEN, Seen, ServiceLocation, Settings, ShareServer, Side, Wishes};
use caligo_wire::{Address, Identity};
use parking_lot::Mutex;

use super::BLOCK_SIZE;
use crate::audit::observers::{Notes, Spot, Wiretap};
use crate::audit::scratch::Scratch;
use crate::audit::trial::{Observed, Subject, Trial, Window, sleep_until};
use crate::audit::workload::{Act, Contents, SMALL_LEN, name_of};
use crate::share::{Account, Anonym, Drip, Options, Permission};

const BLOCKS: u64 = 64;
const QUOTA_BLOCKS: u64 = 16;
/// Smaller than usual, for smaller circuits. It would hold nearly every block that is ever used.
const STASH_SLOTS: u32 = 12;
const PAIRING_TIME: Duration = Duration::from_secs(60);

pub struct Share {
    is_paced: bool,
    folder: PathBuf,
    progress: Arc<dyn Progress>,
    unused: Mutex<Vec<Service>>,
}

struct Service {
    account: Account,
    friend: Anonym,
    contents: Contents,
    operators: [Operator; 2],
    _folder: Scratch,
}

struct Operator {
    server: ShareServer,
    /// Through the wiretap.
    address: Address,
    /// The other server comes straight here. The witness counts its bytes.
    own_port: u16,
    seen: Arc<Mutex<Vec<(Instant, Seen)>>>,
    tap: Wiretap,
}

/// A second passes in a millisecond. So each request has an interval of the inbox to itself, in which
/// a post has no others to hide among, and no fetch waits for an interval's end.
struct RacingClock;

impl Clock for RacingClock {
    fn now(&self) -> u64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
    }
}

impl Operator {
    fn start(folder: PathBuf, side: Side, is_paced: bool) -> Result<Self> {
        let ((tap, listener), identity) = (Wiretap::open()?, Identity::random());
        let (address, own_port) =
            (identity.address(Wiretap::HOST, tap.port())?, listener.local_addr()?.port());
        let (mut settings, seen) = (Settings::new(folder, side), Arc::<Mutex<Vec<_>>>::default());
        let noted = seen.clone();
        settings.host.witness = Arc::new(move |it| noted.lock().push((Instant::now(), it)));
        (settings.is_open, settings.stash_slots) = (true, STASH_SLOTS);
        settings.wishes = Wishes {
            blocks: Some(BLOCKS),
            block_size: Some(BLOCK_SIZE),
            quota: Some(QUOTA_BLOCKS * BLOCK_SIZE),

            ..Wishes::default()
        };
        if is_paced {
            (settings.wishes.inbox_interval, settings.host.clock) =
                (Some(Share::MAIL_GAP.as_secs()), Arc::new(RacingClock));
        }
        let server = ShareServer::start(settings, identity, address.clone(), listener, None)?;
        Ok(Self { server, address, own_port, seen, tap })
    }

    fn view(&self, window: &Window) -> View {
        let (mut notes, mut computed) = (Notes::new(window, self.tap.take(window)), 0);
        for (number, (time, seen)) in self.seen.lock().drain(..).enumerate() {
            // Nothing links such an event to another.
            let unlinked = || Spot::named(format!("{time:?} {number}"));
            let (action, spot, bytes) = match seen {
                Seen::Path { tree, leaf, leaves } => {
                    (Action::Other, Spot::slot(format!("tree {tree} leaf {leaf}"), leaf, leaves), 0)
                }
                Seen::Half { class } => {
                    (Action::Write, unlinked(), u64::from(class + 1) * BLOCK_SIZE)
                }
                Seen::Answered | Seen::Committed => {
                    (Action::Other, unlinked(), std::mem::take(&mut computed))
                }
                Seen::InboxFetch => (Action::Read, Spot::named("inbox".into()), 0),
                Seen::AccountsFetch | Seen::Join { .. } => {
                    (Action::Read, Spot::named("accounts".into()), 0)
                }
                // Between computations the servers only keep in touch.
                Seen::Step => {
                    computed = 0;
                    continue;
                }
                Seen::Sent(len) | Seen::Received(len) => {
                    computed += len as u64;
                    continue;
                }
                Seen::Slot(_) => (Action::Write, unlinked(), ENTRY_LEN as u64),
                // These follow from the others.
                Seen::Request { .. } | Seen::Entries(_) => continue,
            };
            notes.add(time, action, spot, bytes);
        }
        notes.finish()
    }
}

impl Service {
    fn found(Share { folder: parent, is_paced, progress, .. }: &Share, files: u32) -> Result<Self> {
        let (folder, start) = (Scratch::within(parent)?, Instant::now());
        let first = Operator::start(folder.path().join("first"), Side::First, *is_paced)?;
        let peer = first.server.pairing_address().via(Wiretap::HOST, first.own_port)?;
        let operators =
            [first, Operator::start(folder.path().join("second"), Side::Second(peer), *is_paced)?];
        while !operators.iter().all(|it| it.server.is_serving()) {
            operators.iter().find_map(|it| it.server.failure()).map_or(Ok(()), Err)?;
            if start.elapsed() > PAIRING_TIME {
                fail!(NotNow, "the two scratch servers did not find each other");
            }
            sleep_until(Instant::now() + Duration::from_millis(5), &**progress)?;
        }
        let location =
            ServiceLocation::new(operators.each_ref().map(|it| it.address.clone()))?.to_string();
        let join = |home| {
            Options::new()
                .home(folder.path().join(home))
                .progress(progress.clone())
                .proxy("none")
                .join(&location, None)
        };
        let (account, friend) = (join("user")?, join("friend")?.anonym("user")?);
        let mut service =
            Self { account, friend, contents: Contents::default(), operators, _folder: folder };
        (0..files).try_for_each(|file| service.perform(Act::Write { file, len: SMALL_LEN }))?;
        Ok(service)
    }

    fn perform(&mut self, act: Act) -> Result<()> {
        let Self { account, friend, contents, .. } = self;
        match act {
            Act::Write { file, len } => account.write(name_of(file), contents.renew(file, len)),
            Act::Read { file } => {
                let mut read = Vec::new();
                account.read(name_of(file), &mut read)?;
                contents.check(file, &read)
            }
            Act::Send { file } => account.send(name_of(file), friend, Permission::Read),
            Act::Inbox => account.inbox().map(drop),
        }
    }
}

impl Share {
    /// The shortest inbox interval. If it is at most two steps, every other tick carries mail.
    pub const MAIL_GAP: Duration = Duration::from_secs(1);

    pub fn new(folder: &Path, is_paced: bool, progress: Arc<dyn Progress>) -> Self {
        Self { is_paced, folder: folder.into(), progress, unused: Mutex::default() }
    }
}

impl Subject for Share {
    fn run(&self, trial: &Trial) -> Result<Observed> {
        let unused = self.unused.lock().pop();
        let mut service = unused.map_or_else(|| Service::found(self, trial.shape.steps), Ok)?;
        let drip = trial.pace.map(|pace| service.account.paced(pace)).transpose()?;
        let window = trial.watch(|steps| steps.each(|act| service.perform(act)))?;
        drip.map(Drip::stop).transpose()?;
        let views = service.operators.iter().map(|it| it.view(&window)).collect();
        self.unused.lock().push(service);
        Ok(Observed { window, views })
    }
}
