//! Runs libFuzzer on the target that `CALIGO_FUZZ_TARGET` names.

#![no_main]

use std::sync::LazyLock;

use caligo_fuzz::{Check, TARGETS};

static CHECKS: LazyLock<&[Check]> = LazyLock::new(|| {
    let wanted = std::env::var("CALIGO_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|(name, _)| *name == wanted).expect("CALIGO_FUZZ_TARGET names a target").1
});

/// libFuzzer's hook would abort at a panic in `object_store` that the S3 store catches.
fn allow_caught_panics() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|it| it.file().contains("/object_store-")) {
            abort(panic);
        }
    }));
}

libfuzzer_sys::fuzz_target!(init: allow_caught_panics(), |input: &[u8]| {
    for check in *CHECKS {
        check(input);
    }
});
