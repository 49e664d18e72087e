//! Replays `fuzz/seeds`, with the inputs that once broke a property.

use std::fs;
use std::path::Path;

/// A seed whose name starts with `bad-` is one that weir must refuse.
fn replay(name: &str, target: fn(&[u8]) -> bool) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(name);
    let seeds: Vec<_> = fs::read_dir(folder).unwrap().map(Result::unwrap).collect();
    assert!(!seeds.is_empty());
    for seed in seeds {
        let (name, input) = (seed.file_name(), fs::read(seed.path()).unwrap());
        println!("{}", name.display());
        assert_eq!(target(&input), !name.as_encoded_bytes().starts_with(b"bad-"));
        for length in (0..input.len()).step_by(input.len() / 100 + 1) {
            target(&input[..length]);
        }
    }
}

macro_rules! replay {
    ($($target:ident)*) => {$(
        #[test]
        fn $target() {
            replay(stringify!($target), weir_fuzz::$target);
        }
    )*};
}

replay!(client_packets server_packets frames encodings type_names sql journal);
replay!(native row_binary json csv tsv values);

#[test]
fn damaged_dynamic_values_break_no_property() {
    let targets: [fn(&[u8]) -> bool; 3] =
        [weir_fuzz::native, weir_fuzz::row_binary, weir_fuzz::json];
    for (seed, target) in
        ["native/dynamic", "row_binary/dynamic", "json/json-column"].into_iter().zip(targets)
    {
        let input =
            fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(seed))
                .unwrap();
        let body = input.iter().position(|byte| *byte == b'\n').unwrap() + 1;
        let mut taken = 0;
        for (at, byte) in
            (body..input.len()).flat_map(|at| [0, 1, 2, 3, 0x7F, 0xFF].map(|byte| (at, byte)))
        {
            println!("{seed}: {byte} at {at}");
            taken += usize::from(target(&[&input[..at], &[byte], &input[at + 1..]].concat()));
        }
        assert!(taken > 0 || seed.starts_with("json"), "{seed}");
    }
}
