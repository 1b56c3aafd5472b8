//! A shared vault as a folder, beside any number of other writers.

use std::path::Path;
use std::sync::Arc;

use caligo_host::RealDisk;
use caligo_mount::{Live, Mount, Mountpoint, Reach, Source, Store};
use caligo_report::Result;
use caligo_store::Connecting;

use super::Vault;
use crate::owner::{Claim, Host, Seats, claim};
use crate::vault::backing::Unjournaled;
use crate::vault::distant::{Lingering, OnDemand, mounted_already};
use crate::vault::open::open_store;

impl Vault {
    pub(in crate::vault) fn mount_shared(
        &self,
        mountpoint: Mountpoint,
        (is_read_only, allow_other): (bool, bool),
        on_start: impl FnOnce(&Path),
    ) -> Result<()> {
        let (path, user, state_dir) =
            (mountpoint.path().to_owned(), self.options.progress.clone(), self.state_dir());
        let lingering = Lingering::new(user.clone());
        // A program must not lose its writes to a link that comes back.
        let patient =
            Connecting { give_up_after: None, progress: lingering, ..self.options.connecting() };
        let client = self.connect(open_store(&self.location, &patient)?, patient)?;
        let files = client.files.clone();
        if is_read_only {
            let source = Source::Following(files, Arc::new(OnDemand::default()), Reach::Shared);
            let mount = Mount::new(source, mountpoint, allow_other, user)?;
            on_start(&path);
            return mount.run();
        }
        let Claim::Owner(ownership) = claim(&state_dir, &self.master, &user)? else {
            return Err(mounted_already());
        };
        let store = Store {
            files,
            backing: Arc::new(Unjournaled),
            reach: Reach::Shared,
            seat: Arc::new(self.seat()?),
            tidying_seat: Arc::new(self.seat()?),
            disk: Arc::new(RealDisk),
            state_dir: state_dir.clone(),
            progress: user.clone(),
        };
        let live = Box::new(Live::open(store, &self.master)?);
        let mount = Mount::new(Source::Writing(live), mountpoint, allow_other, user)?;
        let host = Host::open(&ownership, &state_dir, &self.master, client.engine.records(), None)?;
        host.with_mount(Seats::with_mount(), mount.handle()).serve_during(|| {
            on_start(&path);
            mount.run()
        })?;
        client.pay()
    }
}
