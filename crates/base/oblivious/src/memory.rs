//! Hints that make a sweep over much memory faster. They depend on addresses alone.
#![cfg_attr(
    any(target_arch = "x86_64", target_os = "linux"),
    expect(unsafe_code, reason = "these hints have no safe form")
)]

use std::mem::MaybeUninit;

use crate::Chunk;

/// Memory that is needed next. It is fetched bit by bit, while a look-up keeps the processor busy.
#[derive(Clone, Copy, Default)]
pub struct Ahead<'a> {
    /// The rows.
    pub chunks: &'a [Chunk],
    /// One chunk in so many is fetched.
    pub step: usize,
}

pub struct Shares<'a> {
    left: std::iter::StepBy<std::slice::Iter<'a, Chunk>>,
    each: usize,
}

impl<'a> Ahead<'a> {
    #[inline]
    pub(crate) fn shares(self, count: usize) -> Shares<'a> {
        let left = self.chunks.iter().step_by(self.step.max(1));
        Shares { each: left.len().div_ceil(count.max(1)), left }
    }
}

impl Shares<'_> {
    #[inline]
    pub fn fetch_next(&mut self) {
        self.left.by_ref().take(self.each).for_each(prefetch);
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn prefetch(chunk: &Chunk) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it reads and writes nothing.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(chunk).cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_: &Chunk) {}

/// For memory that has not been touched yet. A refusal only costs speed.
#[cfg(target_os = "linux")]
pub fn ask_for_huge_pages(memory: &mut [MaybeUninit<Chunk>]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE / size_of::<Chunk>();
    if let Some(aligned) = memory.get_mut(skipped..) {
        let len = size_of_val(aligned) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range is within `memory`, and this advice changes none of its contents.
        let _ = unsafe {
            rustix::mm::madvise(aligned.as_mut_ptr().cast(), len, rustix::mm::Advice::LinuxHugepage)
        };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn ask_for_huge_pages(_: &mut [MaybeUninit<Chunk>]) {}
