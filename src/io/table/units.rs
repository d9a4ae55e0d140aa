//! Converts between units that differ only by a factor.

/// Each non-metric unit, its base unit, and its size in that base unit.
const NON_METRIC: [(&str, &str, f64); 12] = [
    ("t", "g", 1e6),
    ("lb", "g", 453.592_37),
    ("lbs", "g", 453.592_37),
    ("oz", "g", 28.349_523_125),
    ("in", "m", 0.0254),
    ("ft", "m", 0.3048),
    ("mi", "m", 1609.344),
    ("min", "s", 60.0),
    ("h", "s", 3600.0),
    ("L", "l", 1.0),
    ("mL", "l", 1e-3),
    ("bar", "Pa", 1e5),
];
const METRIC: [&str; 11] = ["g", "m", "s", "l", "Hz", "V", "A", "W", "J", "N", "Pa"];
const PREFIXES: [(&str, f64); 11] = [
    ("", 1.0),
    ("n", 1e-9),
    ("µ", 1e-6),
    ("μ", 1e-6),
    ("u", 1e-6),
    ("m", 1e-3),
    ("c", 1e-2),
    ("h", 1e2),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
];

/// The factor that converts a value from the unit `from` to the unit `to`, if both are known and compatible.
pub fn find_conversion_factor(from: &str, to: &str) -> Option<f64> {
    if from == to {
        return Some(1.0);
    }
    let ((base, size), (other_base, other_size)) = (parse_unit(from)?, parse_unit(to)?);
    (base == other_base).then_some(size / other_size)
}

fn parse_unit(unit: &str) -> Option<(&str, f64)> {
    let metric = |&(prefix, size)| {
        unit.strip_prefix::<&str>(prefix)
            .filter(|base| METRIC.contains(base))
            .zip(Some(size))
    };
    let other = NON_METRIC
        .iter()
        .find(|(name, ..)| *name == unit)
        .map(|&(_, base, size)| (base, size));
    other.or_else(|| PREFIXES.iter().find_map(metric))
}
