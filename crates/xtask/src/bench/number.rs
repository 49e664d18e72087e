//! Figures as the reports show them.

use indicatif::HumanCount;

/// Three significant digits, which is more than two runs agree on.
pub fn number(value: f64) -> String {
    let digits = if value == 0.0 { 3 } else { value.abs().log10().floor() as i32 + 1 };
    if digits < 3 || value < 0.0 {
        return format!("{value:.*}", (3 - digits).clamp(0, 4) as usize);
    }
    let unit = 10_f64.powi(digits - 3);
    HumanCount(((value / unit).round() * unit) as u64).to_string()
}

#[cfg(test)]
mod tests {
    use super::number;

    #[test]
    fn a_number_keeps_three_digits() {
        let values = [0.0, 0.01234, 1.0, -2.5, 41.27, 512.6, 312_456.0];
        assert_eq!(values.map(number), ["0", "0.0123", "1.00", "-2.50", "41.3", "513", "312,000"]);
    }
}
