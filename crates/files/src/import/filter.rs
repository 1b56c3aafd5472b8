//! Which paths the user wants left out.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use caligo_report::{Result, error};
use globset::{Glob, GlobSet};

pub struct Filter {
    relative: GlobSet,
    /// Those that start with `/`. Only they see the folders above a source.
    anchored: GlobSet,
    /// The relative ones and the anchored ones, [resolved](resolve) as paths on this device.
    resolved: [GlobSet; 2],
    /// Where the present source is on this device, and whether paths start with its own name.
    start: (Vec<u8>, bool),
}

fn glob_set(patterns: Vec<String>) -> Result<GlobSet> {
    let globs: Result<Vec<_>, _> = patterns.iter().map(|it| Glob::new(it)).collect();
    globs.and_then(GlobSet::new).map_err(|cause| error!(Invalid, "{cause}"))
}

/// A path as the shell would have completed it, from the top and without `..` or symlinks in its
/// folders, since that is how a source is known.
fn resolve(pattern: &str) -> Option<String> {
    let plain = pattern.split(['*', '?', '[', '{', '\\']).next()?;
    let (folder, rest) = pattern.split_at(plain.rfind('/').map_or(0, |slash| slash + 1));
    let folder = Some(Path::new(".").join(folder)).filter(|_| pattern.contains('/'))?;
    // A folder that is gone from this device still stands for what the vault has of it.
    let folder = folder.ancestors().find_map(|known| {
        Some(known.canonicalize().ok()?.join(folder.strip_prefix(known).ok()?))
    })?;
    // A glob is text, so any byte stands for one that is not.
    let parts = (folder.as_os_str().as_bytes().utf8_chunks())
        .map(|it| escape(it.valid()) + &"?".repeat(it.invalid().len()));
    Some(format!("{}/{rest}", String::from_iter(parts).trim_end_matches('/')))
}

fn escape(text: &str) -> String {
    globset::escape(text).replace('\\', "\\\\")
}

impl Filter {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let trimmed =
            patterns.iter().map(|it| it.trim_start_matches("./").trim_end_matches('/').to_owned());
        let (anchored, relative): (Vec<_>, Vec<_>) = trimmed.partition(|it| it.starts_with('/'));
        let resolved = |patterns: &[String]| {
            let paths = patterns.iter().filter(|it| !it.starts_with('*'));
            glob_set(paths.filter_map(|it| resolve(it)).collect())
        };
        Ok(Self {
            resolved: [resolved(&relative)?, resolved(&anchored)?],
            relative: glob_set(relative)?,
            anchored: glob_set(anchored)?,
            start: Default::default(),
        })
    }

    pub fn start_at(&mut self, local_path: Vec<u8>, is_named: bool) {
        self.start = (local_path, is_named);
    }

    /// A glob may match the last name; the path from the source on or from inside it, with or
    /// without a first `/`; or the whole path on this device.
    pub fn excludes(&self, names: &[Vec<u8>]) -> bool {
        if self.relative.is_empty() && self.anchored.is_empty() {
            return false;
        }
        let matches = |globs: &GlobSet, path: &[u8]| {
            !path.is_empty() && globs.is_match(OsStr::from_bytes(path))
        };
        let rooted = |names: &[Vec<u8>]| {
            Vec::from_iter(names.iter().flat_map(|name| [b"/", &name[..]].concat()))
        };
        let inside = rooted(&names[usize::from(self.start.1)..]);
        let (source, [from_here, from_top]) = (&self.start.0[..], &self.resolved);
        let on_device = [source, &inside].concat();
        names.last().is_some_and(|name| matches(&self.relative, name))
            || matches(&self.anchored, &on_device)
            || matches(from_here, &on_device)
            // `/lib/*` is not meant for all of a source in `/usr/lib`.
            || (matches(from_top, &on_device) && {
                let [here, at_source] =
                    [&on_device[..], source].map(|it| from_top.matches(OsStr::from_bytes(it)));
                here.iter().any(|glob| !at_source.contains(glob))
            })
            || [rooted(names), inside].iter().any(|path| {
                matches(&self.anchored, path)
                    || matches(&self.relative, path.get(1..).unwrap_or_default())
            })
    }
}
