//! What the compiler and Valgrind are told about secrets. None of it changes a value.
#![expect(unsafe_code, reason = "these hints have no safe form")]

const MAKE_UNDEFINED: usize = 0x4d43_0001;
const MAKE_DEFINED: usize = 0x4d43_0002;

/// From here on, Valgrind's memcheck reports each branch or address that depends on `secrets`.
/// Outside Valgrind it does nothing.
pub fn classify<T: Copy>(secrets: &[T]) {
    ask_valgrind(MAKE_UNDEFINED, secrets);
}

/// Undoes [`classify`]. The caller says why the values may be public.
pub fn declassify<T: Copy>(values: &[T]) {
    ask_valgrind(MAKE_DEFINED, values);
}

#[cfg(target_arch = "x86_64")]
fn ask_valgrind<T>(request: usize, values: &[T]) {
    let arguments = [request, values.as_ptr().expose_provenance(), size_of_val(values), 0, 0, 0];
    // SAFETY: the rotations add up to 128 bits, and a register is exchanged with itself. Only
    // Valgrind gives the sequence a meaning: it reads the six words, and sets `rdx`.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") arguments.as_ptr(),
            inout("rdx") 0usize => _,
            options(nostack),
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn ask_valgrind<T>(_: usize, _: &[T]) {}

/// The same word, of which the optimiser knows nothing.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
pub fn opaque(mut word: u64) -> u64 {
    // SAFETY: it is a comment.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) word, options(pure, nomem, nostack, preserves_flags));
    }
    word
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
#[inline(always)]
pub fn opaque(word: u64) -> u64 {
    std::hint::black_box(word)
}
