//! How large a bin must be: theorem 3 of the paper.

const SECURITY_BITS: f64 = 128.0;

/// The paper's f(R, S), rounded up. If each of `requests` picks one of `bins` uniformly, the
/// chance that any bin gets more is at most 2^-128.
///
/// The theorem solves Chernoff's bound with Lambert's W. This finds the same root by bisection.
pub fn batch_size(requests: u64, bins: u64) -> u64 {
    let mean = requests as f64 / bins as f64;
    let needed = (bins as f64).ln() + SECURITY_BITS * std::f64::consts::LN_2;
    let is_enough = |size: f64| size * (size / mean).ln() - size + mean >= needed;
    let (mut too_small, mut enough) = (requests / bins, requests);
    while enough - too_small > 1 {
        let middle = too_small.midpoint(enough);
        *(if is_enough(middle as f64) { &mut enough } else { &mut too_small }) = middle;
    }
    enough
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_theorem_3() {
        assert_eq!(batch_size(10_000, 10), 1457);
        assert_eq!(batch_size(10_000, 2), 5975);
        assert_eq!(batch_size(100_000, 15), 7801);
    }

    #[test]
    fn few_requests_or_one_bin_need_room_for_all() {
        for (requests, bins) in [(0, 4), (1, 600), (12, 600), (100, 2), (5000, 1)] {
            assert_eq!(batch_size(requests, bins), requests);
        }
    }
}
