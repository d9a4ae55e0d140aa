//! Gives the shared library the name that the Makefile installs it under.

fn main() {
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("windows") => {}
        Ok("macos") => {
            println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libadaline.dylib.0")
        }
        _ => println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libadaline.so.0"),
    }
    println!("cargo::rerun-if-changed=build.rs");
}
