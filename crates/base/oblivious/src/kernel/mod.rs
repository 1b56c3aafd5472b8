//! The loops that touch every byte, once for each kind of processor.
//!
//! No kernel masks a load or a store, since those may skip memory. Both sides are read, blended in
//! registers, and written.
#![cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "calls into CPU features"))]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod loops;
mod portable;
mod trial;

use std::sync::LazyLock;

use crate::{Ahead, Chunk, Mask};

/// A set of loops that this processor can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

macro_rules! dispatch {
    ($kernel:expr, $function:ident($($argument:expr),*)) => {
        match $kernel.0 {
            Kind::Portable => portable::$function($($argument),*),
            // SAFETY: only `available` makes this kind, and it has found the feature.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => unsafe { avx2::$function($($argument),*) },
            // SAFETY: likewise.
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => unsafe { avx512::$function($($argument),*) },
        }
    };
}

static CHOSEN: LazyLock<Kernel> = LazyLock::new(|| {
    let (available, wish) = (Kernel::available(), std::env::var("CALIGO_KERNEL"));
    let wished = available.iter().filter(|kernel| wish.as_deref() == Ok(kernel.name()));
    let mut candidates = wished.chain(available.iter().rev()).copied();
    candidates.find(|kernel| trial::agrees_with_portable(*kernel)).expect("the portable one does")
});

impl Kernel {
    /// All that run here, the fastest last.
    pub fn available() -> Vec<Self> {
        let kinds = [
            (Kind::Portable, true),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx2, is_x86_feature_detected!("avx2")),
            #[cfg(target_arch = "x86_64")]
            (Kind::Avx512, is_x86_feature_detected!("avx2") && is_x86_feature_detected!("avx512f")),
        ];
        kinds.into_iter().filter(|(_, is_there)| *is_there).map(|(kind, _)| Self(kind)).collect()
    }

    /// The one that `CALIGO_KERNEL` names, or else the fastest. It has passed a trial on this processor.
    #[inline]
    pub fn chosen() -> Self {
        *CHOSEN
    }

    /// `portable`, `avx2` or `avx512`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Kind::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Kind::Avx512 => "avx512",
        }
    }

    /// For each needle, the third word of the entry that has the same first two, or zero if none
    /// has. If several have, their words are joined by "or". Every pair is compared.
    pub fn look_up(self, needles: &[Chunk], entries: &[Chunk]) -> Vec<u64> {
        let mut found = vec![0; needles.len()];
        self.look_up_more(needles, entries, &mut found, Ahead::default());
        found
    }

    /// Joins what [`look_up`](Self::look_up) finds to `found`.
    pub fn look_up_more(
        self,
        needles: &[Chunk],
        entries: &[Chunk],
        found: &mut [u64],
        ahead: Ahead<'_>,
    ) {
        assert_eq!(needles.len(), found.len());
        dispatch!(self, look_up(needles, entries, found, ahead));
    }

    #[inline]
    pub(crate) fn copy(self, mask: Mask, to: &mut [Chunk], from: &[Chunk]) {
        assert_eq!(to.len(), from.len());
        dispatch!(self, copy(mask, to, from));
    }

    /// Swaps row i of `left` with row i of `right` if `choice(i)`, as far as both reach.
    #[inline]
    pub(crate) fn swap_rows(
        self,
        (left, right): (&mut [Chunk], &mut [Chunk]),
        width: usize,
        choice: impl Fn(usize) -> Mask,
    ) {
        dispatch!(self, swap_rows(left, right, width, choice));
    }

    /// For each level of a power of two of rows, swaps row i with row i + 2^level if
    /// `choice(level, i)`, for every i that lacks that bit.
    #[inline]
    pub(crate) fn swap_levels(
        self,
        rows: &mut [Chunk],
        width: usize,
        is_rising: bool,
        choice: impl Fn(u32, usize) -> Mask,
    ) {
        dispatch!(self, swap_levels(rows, width, is_rising, choice));
    }
}
