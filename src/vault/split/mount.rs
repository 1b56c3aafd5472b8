//! A split vault as a folder. The mount keeps the vault open, and lends it to this device's commands.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use caligo_mount::{Mount, Mountpoint, Reach, Source};
use caligo_records::Records;
use caligo_report::Result;
use caligo_split::{Settings, SplitEngine};

use super::{Holder, Vault};
use crate::owner::{Host, Hosted, Seats};
use crate::vault::distant::{OnDemand, mounted_already};

const PAUSE: Duration = Duration::from_secs(5);
/// A program that never pauses gets a checkpoint all the same.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

impl Vault {
    pub(in crate::vault) fn mount_split(
        &self,
        settings: Settings,
        mountpoint: Mountpoint,
        (is_read_only, allow_other): (bool, bool),
        on_start: impl FnOnce(&Path),
    ) -> Result<()> {
        let (path, user, state_dir) =
            (mountpoint.path().to_owned(), self.options.progress.clone(), self.state_dir());
        let (turn, seats) = (
            self.lasting_turn(settings, self.options.connecting_for_mount())?,
            Seats::with_mount(),
        );
        let files = self.files(turn.records.clone());
        let source = match &turn.holder {
            _ if is_read_only => {
                Source::Following(files, Arc::new(OnDemand::default()), Reach::Shared)
            }
            Holder::Guest(_) => return Err(mounted_already()),
            Holder::Own(..) => self.live_across_network(files, seats.of_mount())?,
        };
        let mount = Mount::new(source, mountpoint, allow_other, user)?;
        let Holder::Own(engine, ownership) = &turn.holder else {
            on_start(&path);
            return mount.run();
        };
        let paced = turn.owned_pace().map(|(_, paced)| paced);
        let hosted = paced.clone().map_or(engine.clone() as Arc<dyn Hosted>, |paced| paced);
        let host = Host::open(ownership, &state_dir, &self.master, hosted, None)?;
        host.with_mount(seats, mount.handle()).serve_during(|| {
            thread::scope(|scope| {
                let (_mounted, ended) = channel();
                if paced.is_none() {
                    scope.spawn(move || self.publish_in_pauses(engine, &ended));
                }
                on_start(&path);
                mount.run()
            })
        })?;
        turn.end()
    }

    /// It goes by when there were accesses, which the servers know, and not by what those did.
    fn publish_in_pauses(&self, engine: &SplitEngine, ended: &Receiver<()>) {
        let (mut last_count, mut last_time, mut trouble) = (0, Instant::now(), None);
        while ended.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
            let published = engine.status().and_then(|status| {
                let has_paused =
                    std::mem::replace(&mut last_count, status.accesses) == status.accesses;
                if has_paused || last_time.elapsed() >= LONGEST_WAIT {
                    engine.publish()?;
                    last_time = Instant::now();
                }
                Ok(())
            });
            if let Some(error) = published.as_ref().err().filter(|it| Some(*it) != trouble.as_ref())
            {
                self.notice(format!("the mount cannot make a checkpoint: {error}"));
            }
            trouble = published.err();
        }
    }
}
