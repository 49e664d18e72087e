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
