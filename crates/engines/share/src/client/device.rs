//! What a device remembers of an account, and of the way to its service.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use caligo_crypto::{MasterKey, SealKey};
use caligo_host::Disk;
use caligo_report::{Context, Progress, Result, error, fail, show_path};
use caligo_wire::Proxy;
use postcard::experimental::serialized_size;
use serde::{Deserialize, Serialize};

use super::catalog::{Catalog, Head};
use super::route::Route;
use super::shelf::Shelf;
use crate::{Capability, Plan, ServiceLocation};

const PLACE: &[u8] = b"caligo share device";
const FORMAT_VERSION: u8 = 1;
const MAX_MEMORY_LEN: usize = 512 << 20;
const MAX_PROXY_LEN: usize = 1024;
const NO_PROXY: &str = "none";

/// Where an account is used.
#[derive(Clone)]
pub struct Device {
    /// Holds `file`.
    pub disk: Arc<dyn Disk>,
    /// What it remembers. One account at a time may use it.
    pub file: PathBuf,
    /// Watches long requests.
    pub progress: Arc<dyn Progress>,
    /// A proxy or none, from now on. If this is `None`, the last choice holds.
    pub proxy: Option<Option<Proxy>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Memory {
    pub location: String,
    pub plan: Plan,
    pub capability: Capability,
    /// The newest that this device has seen.
    pub head: Head,
    /// That of the shelf's pages, as of which `archive` is the newest too.
    pub side_version: u32,
    /// The version that wrote `archive`.
    pub archive_version: u32,
    pub archive: Catalog,
    pub shelf: Shelf,
}

impl Memory {
    pub fn new(plan: Plan, capability: Capability) -> Self {
        let (location, head, side_version, archive_version, archive, shelf) = Default::default();
        Self { location, plan, capability, head, side_version, archive_version, archive, shelf }
    }
}

fn key(master: &MasterKey) -> SealKey {
    master.seal_key("share device")
}

impl Device {
    pub(super) fn recall(&self, master: &MasterKey) -> Result<Option<Memory>> {
        let Some(sealed) =
            self.disk.read(&self.file, MAX_MEMORY_LEN).context(|| show_path(&self.file))?
        else {
            return Ok(None);
        };
        let damaged = || {
            error!(
                Damaged,
                "{} is damaged; remove it, and run `caligo share join` with the service's location",
                show_path(&self.file)
            )
        };
        if key(master).open_value::<u8>(PLACE, &sealed).ok_or_else(damaged)? != FORMAT_VERSION {
            fail!(Unsupported, "a newer Caligo wrote {}; upgrade", show_path(&self.file));
        }
        let (_, memory): (u8, _) = key(master).open_value(PLACE, &sealed).ok_or_else(damaged)?;
        Ok(Some(memory))
    }

    pub(super) fn save(&self, master: &MasterKey, memory: &Memory, file: &Path) -> Result<()> {
        let saved = (FORMAT_VERSION, memory);
        // So that its length tells little of how many files there are.
        let len = serialized_size(&saved).expect("it encodes").next_power_of_two().max(16 << 10);
        self.disk
            .replace(file, &key(master).seal_padded(PLACE, &saved, len))
            .context(|| show_path(file))
    }

    pub(super) fn route(&self, location: ServiceLocation) -> Result<Route> {
        Ok(Route { location, proxy: self.settle_proxy()?, progress: self.progress.clone() })
    }

    /// The proxy to use. A new choice is saved, so that no retry after a failure goes without it.
    pub fn settle_proxy(&self) -> Result<Option<Proxy>> {
        let file = self.file.with_extension("proxy");
        let saved = self.disk.read(&file, MAX_PROXY_LEN).context(|| show_path(&file));
        Ok(match &self.proxy {
            Some(chosen) => {
                let text = chosen.as_ref().map_or(NO_PROXY.into(), Proxy::to_string);
                if saved.ok().flatten().as_deref() != Some(text.as_bytes()) {
                    self.disk.replace(&file, text.as_bytes()).context(|| show_path(&file))?;
                }
                chosen.clone()
            }
            None => {
                let saved = saved?.filter(|it| it.trim_ascii() != NO_PROXY.as_bytes());
                saved
                    .map(|it| String::from_utf8_lossy(&it).parse())
                    .transpose()
                    .context(|| show_path(&file))?
            }
        })
    }
}
