//! Tests of what a server has seen against chance.

/// Pearson's statistic against equal chances, as standard deviations above its mean.
pub fn unevenness(samples: impl Iterator<Item = u64>, bins: u64) -> f64 {
    let mut counts = vec![0.0; bins as usize];
    samples.for_each(|bin| counts[bin as usize] += 1.0);
    let (expected, freedom) = (counts.iter().sum::<f64>() / bins as f64, bins as f64 - 1.0);
    assert!(expected >= 10.0, "too few samples to tell");
    let statistic: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
    // Wilson and Hilferty's cube root makes it nearly normal.
    ((statistic / freedom).cbrt() - 1.0 + 2.0 / (9.0 * freedom)) / (2.0 / (9.0 * freedom)).sqrt()
}
