//! A shared vault as a folder, beside any number of other writers.

use std::path::Path;
use std::sync::Arc;

use caligo_mount::{Mount, Mountpoint, Reach, Source};
use caligo_report::Result;

use super::Vault;
use crate::owner::{Host, Seats};
use crate::vault::distant::{OnDemand, mounted_already};

impl Vault {
    pub(in crate::vault) fn mount_shared(
        &self,
        mountpoint: Mountpoint,
        (is_read_only, allow_other): (bool, bool),
        on_start: impl FnOnce(&Path),
    ) -> Result<()> {
        let (path, user, state_dir) =
            (mountpoint.path().to_owned(), self.options.progress.clone(), self.state_dir());
        if is_read_only {
            if self.beat()?.is_some() && !self.is_pace_running()? {
                self.keep_pace()?;
            }
            let direct = || self.connect_anew(self.options.connecting_for_mount());
            let client = self.client_through_pace()?.map_or_else(direct, Ok)?;
            let source = Source::Following(
                client.files.clone(),
                Arc::new(OnDemand::default()),
                Reach::Shared,
            );
            let mount = Mount::new(source, mountpoint, allow_other, user)?;
            on_start(&path);
            return mount.run();
        }
        if self.is_pace_running()? {
            return Err(mounted_already());
        }
        let ownership = self.own_state()?.ok_or_else(mounted_already)?;
        let _beacons = self.announce_pace(&ownership)?;
        let client = self.connect_anew(self.options.connecting_for_mount())?;
        let source = self.live_across_network(
            client.files.clone(),
            [Arc::new(self.seat()?), Arc::new(self.seat()?)],
        )?;
        let mount = Mount::new(source, mountpoint, allow_other, user)?;
        let host = Host::open(&ownership, &state_dir, &self.master, client.records.clone(), None)?;
        host.with_mount(Seats::with_mount(), mount.handle()).serve_during(|| {
            on_start(&path);
            mount.run()
        })?;
        client.finish()
    }
}
