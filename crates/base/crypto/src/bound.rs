//! How large a bin must be, so that it never overflows.

/// At least 112 ln 2. So among 2^32 bins, the chance that any overflows is below 2^-80.
const LOG_ODDS: u64 = 78;

/// The most of `balls` that fall into a given one of `bins`, if each picks one uniformly.
///
/// Bernstein's inequality bounds the chance of an excess t by exp(-t² / (2v + 2t/3)) at variance
/// v. This solves that for t, in integers, because every machine must get the same number.
pub fn fullest_bin(balls: u64, bins: u64) -> u64 {
    let mean = balls.div_ceil(bins);
    let variance = mean - mean / bins;
    let third = LOG_ODDS / 3;
    balls.min(mean + third + (third * third + 2 * variance * LOG_ODDS).isqrt() + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// log2 of the exact chance that more than `most` balls fall into one bin.
    fn overflow_log2(balls: u64, bins: u64, most: u64) -> f64 {
        let (n, p) = (balls as f64, 1.0 / bins as f64);
        let step = |k: u64| ((n - k as f64) / (k as f64 + 1.0) * p / (1.0 - p)).ln();
        let first = n * (-p).ln_1p() + (0..=most).map(step).sum::<f64>();
        let (mut term, mut sum) = (1.0, 1.0);
        for k in most + 1..balls.min(most + 10_000) {
            term *= step(k).exp();
            sum += term;
        }
        (first + f64::ln(sum)) / 2f64.ln()
    }

    #[test]
    fn the_exact_tail_is_below_the_stated_bound() {
        for (balls, bins) in [(1536, 2), (4096, 256), (90_000, 64), (1 << 28, 1 << 20), (999, 999)]
        {
            let most = fullest_bin(balls, bins);
            assert!(overflow_log2(balls, bins, most) < -112.0, "{balls} in {bins}");
            assert!(overflow_log2(balls, bins, most / 3) > -112.0, "{balls} in {bins}");
        }
        assert_eq!(fullest_bin(500, 1), 500);
    }
}
