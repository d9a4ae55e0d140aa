//! The streaming canceller for C. See docs/c.md.
//!
//! Every function is unsafe because C passes raw pointers. Each may be null, which is an error. Otherwise it must
//! point to what its type and count say, and only one thread at a time may use each half.

mod config;
mod error;
mod microphone;
mod pointers;
mod speaker;
mod stats;

const _: () = assert!(
    cfg!(target_endian = "little"),
    "16-bit samples are converted as little-endian bytes"
);

#[cfg(test)]
mod tests {
    #[test]
    fn the_header_is_what_the_source_generates() {
        let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
        let header = cbindgen::Builder::new()
            .with_config(config)
            .with_src("src/lib.rs")
            .generate()
            .unwrap();
        assert!(
            !header.write_to_file("adaline.h"),
            "adaline.h was out of date, and has been rewritten"
        );
    }
}
