//! Floats and local times in bulk, since a fault in either shows only in a rare value.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZoneDatabase};
use weir_testbed::Version;

use crate::generate::Generator;
use crate::oracle::{OLD, SERVER, Table, scale, settings, strings};

/// The lines on which the decoder is sure, as one body.
fn sure_lines(table: &Table, params: &[(&str, &str)], lines: &[String]) -> (String, usize) {
    let (format, settings) = (weir_formats::Format::Tsv, settings(params));
    let decodes = |line: &&String| {
        weir_formats::decode(format, line.as_bytes(), &table.layout, &settings, 1 << 20).is_ok()
    };
    let sure: Vec<_> = lines.iter().filter(decodes).map(|line| format!("{line}\n")).collect();
    (sure.concat(), sure.len())
}

#[test]
fn floats_match_both_parsers_bit_for_bit() {
    let mut generator = Generator::new(1);
    let types = [("Float64", 280), ("Float32", 15), ("BFloat16", 15)];
    for (name, exponent_max) in
        types.into_iter().filter(|(name, _)| SERVER.version().has_type(name))
    {
        let table = Table::new(&format!("a {name}"));
        let count = 20_000 * scale();
        let ordinary: Vec<_> = (0..count).map(|_| generator.float(exponent_max)).collect();
        let rng = &mut generator.rng;
        let extreme: Vec<_> = (0..count / 4)
            .map(|index| match index % 5 {
                0 => format!("{:e}", f64::from_bits(rng.u64(..))),
                1 => format!("{:e}", f32::from_bits(rng.u32(..))),
                2 => format!("{}.{}", rng.u128(..) >> rng.u8(..128), rng.u128(..) >> rng.u8(..128)),
                3 => format!("0.{:01$}", rng.u64(..), rng.usize(..98)),
                _ => format!("{}.{:030}e{}", rng.u8(..3), rng.u64(..), rng.i16(-330..330)),
            })
            .collect();
        for params in [&[OLD][..], &[], &[OLD, ("precise_float_parsing", "1")]] {
            let (body, sure) = sure_lines(&table, params, &ordinary);
            // weir cannot tell which parser 25.8 has, and is sure only where all of them agree.
            let least = if SERVER.version() == Version::V25_8 { count / 2 } else { count };
            assert!(sure >= least, "{name}: only {sure} ordinary ones are sure");
            table.check_sure("TSV", params, body.as_bytes());
            let (body, sure) = sure_lines(&table, params, &extreme);
            assert!(sure > extreme.len() / 4, "{name}: only {sure} are sure");
            table.check_sure("TSV", params, body.as_bytes());
        }
    }
}

/// Local times from a day before to a day after each change of the clocks, and one each summer.
fn around_transitions(zone: &str) -> Vec<String> {
    let rules = TimeZoneDatabase::bundled().get(zone).unwrap();
    let changes = rules.following(Timestamp::UNIX_EPOCH).map(|change| change.timestamp());
    let years = (1970..2299).map(|year| format!("{year}-07-01 12:00:00"));
    let mut times: Vec<_> = years.chain(["1969-12-31 23:00:00".to_owned()]).collect();
    for change in changes.take_while(|at| at.as_second() < 2_300_000_000) {
        let local = change.as_second() + i64::from(rules.to_offset(change).seconds());
        for minutes in [-1440, -600, -121, -90, -61, -60, -31, -1, 0, 1, 30, 60, 120, 600, 1440] {
            let clock = Timestamp::from_second(local + minutes * 60).unwrap();
            times.push(Offset::UTC.to_datetime(clock).to_string());
        }
    }
    times
}

#[test]
fn local_times_match_around_every_change_of_the_clocks() {
    let awkward = "'Europe/Berlin', 'America/Sao_Paulo', 'America/St_Johns', 'Africa/Monrovia',
        'Australia/Lord_Howe', 'Pacific/Apia', 'Europe/Dublin', 'Africa/Casablanca', 'Asia/Tehran'";
    let sql = format!(
        "SELECT time_zone FROM system.time_zones
         WHERE time_zone IN ({awkward}) OR cityHash64(time_zone) % 40 < {}",
        scale()
    );
    let differs = |[zone]: &[String; 1]| {
        let table = Table::new(&format!("a DateTime64(0, '{zone}')"));
        let times = TimeZoneDatabase::bundled().get(zone).map(|_| around_transitions(zone));
        let (body, sure) = sure_lines(&table, &[OLD], &times.unwrap_or_default());
        assert!(zone != "Europe/Berlin" || sure > 1500, "only {sure} are sure");
        std::panic::catch_unwind(|| table.check_sure("TSV", &[OLD], body.as_bytes())).is_err()
    };
    let differing: Vec<_> = strings(&sql, &[]).into_iter().filter(differs).collect();
    assert!(differing.is_empty(), "{differing:?}");
}
